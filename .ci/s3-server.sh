# start_s3_server WEED FOLDER: runs SeaweedFS on loopback with the bucket "datasets", for the S3
# tests and benchmark. Sets $server to its process id and exports MULTITASK_TEST_S3_PORT.
start_s3_server() {
    local weed=$1 folder=$2 base=$((12000 + RANDOM % 4000))
    export MULTITASK_TEST_S3_PORT=$((base + 3))
    mkdir -p "$folder"
    echo '{"identities": [{"name": "tester", "actions": ["Admin", "Read", "Write", "List"],
        "credentials": [{"accessKey": "tester", "secretKey": "only-for-tests"}]}]}' >"$folder/keys.json"
    "$weed" server -dir="$folder" -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
        -master.port=$base -volume.port=$((base + 1)) -filer.port=$((base + 2)) \
        -master.volumeSizeLimitMB=256 -volume.max=32 -volume.minFreeSpace=0 \
        -s3 -s3.port="$MULTITASK_TEST_S3_PORT" -s3.port.iceberg=0 -s3.config="$folder/keys.json" >"$folder/log" 2>&1 &
    server=$!
    local put=(curl -fsS -o /dev/null --noproxy '*' --max-time 20 -X PUT --aws-sigv4 aws:amz:us-east-1:s3 --user tester:only-for-tests
        -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD') bucket=http://127.0.0.1:$MULTITASK_TEST_S3_PORT/datasets
    for _ in $(seq 90); do
        "${put[@]}" "$bucket" 2>/dev/null || true
        "${put[@]}" "$bucket/ready" --data yes 2>/dev/null && return
        sleep 1
    done
    tail -n 30 "$folder/log"
    echo "the S3 server did not start" >&2
    return 1
}
