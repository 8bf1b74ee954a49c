//! Labels and text, tables, stacked arrays and many archives.

use std::collections::BTreeSet;
use std::fs;

use candle_core::{Device, Tensor};
use candle_multitask::evaluate::{MetricOptions, Metrics, Scorer, Writer};
use candle_multitask::loss::{self, Weighting};
use candle_multitask::{
    Batch, Dtype, ErrorKind, Label, Limits, MultiTaskReader, Rank, Task, Text, Vector,
};
use serde_json::{Value, json};

use crate::common::*;

const PETS: [&str; 3] = ["cat", "dog", "bird"];
/// The samples of [`stored_as`], which lie in three parts.
const SAMPLES: usize = 12;

pub const FORMS: &[&str] = &[
    "folder",
    "csv",
    "jsonl",
    "stack",
    #[cfg(feature = "tar")]
    "tar",
];

/// Sample `n` has the id `p<n / 4>/<n % 4>`, an image of the value `n`, the label `n % 3`, and a
/// caption.
pub fn stored_as(form: &str) -> Data {
    let data = Data::new();
    for part in 0..SAMPLES / 4 {
        let (mut csv, mut jsonl) = ("x,pet,caption\n".to_owned(), String::new());
        for row in 0..4 {
            let (n, id) = (4 * part + row, format!("p{part}/{row}"));
            data.put(&format!("all/{id}.npy"), [1, 1], [n as f32]);
            data.write(&format!("all/{id}.cls"), (n % 3).to_string());
            data.write(&format!("all/{id}.txt"), format!("No. {n}\n"));
            csv += &format!("all/{id}.npy,{},No. {n}\n", PETS[n % 3]);
            let row = json!({"x": [[n]], "pet": n % 3, "caption": format!("No. {n}")});
            jsonl += &format!("{row}\n");
        }
        data.write(&format!("p{part}.csv"), csv);
        data.write(&format!("p{part}.jsonl"), jsonl);
        let numbers = 4 * part..4 * part + 4;
        data.put(
            &format!("p{part}/x.npy"),
            [4, 1, 1],
            numbers.clone().map(|n| n as f32),
        );
        data.put(
            &format!("p{part}/pet.npy"),
            [4],
            numbers.map(|n| (n % 3) as u8),
        );
        #[cfg(feature = "tar")]
        {
            let file = fs::File::create(data.path(&format!("tars/p{part}.tar"))).unwrap();
            let mut tar = tar::Builder::new(file);
            tar.append_dir_all(".", data.root.join(format!("all/p{part}")))
                .unwrap();
            tar.finish().unwrap();
        }
    }
    let place = |name: &str, extension: &str| match form {
        "folder" => json!({"files": format!("all/{{id}}.{extension}")}),
        "tar" => json!({"files": format!("tars/{{id}}.{extension}")}),
        "stack" if name != "caption" => {
            json!({"files": format!("{{folder}}/{name}.npy"), "rows": true})
        }
        "stack" => json!({"table": "*.csv", "column": name}),
        _ => json!({"table": format!("*.{form}"), "column": name}),
    };
    data.describe(json!({
        "archives": (form == "tar").then_some("tars/*.tar"),
        "tasks": {
            "x": with(plain(1), place("x", "npy")),
            "pet": with(json!({"kind": "label", "classes": PETS}), place("pet", "cls")),
            "caption": with(json!({"kind": "text"}), place("caption", "txt")),
        },
    }));
    data
}

/// The numbers of a batch's samples, each of which must have its own id, label and caption.
pub fn samples_in(batch: &Batch) -> Vec<usize> {
    let numbers: Vec<usize> = flat(&batch["x"]).iter().map(|&n| n as usize).collect();
    let expected = |of: fn(&usize) -> String| Vec::from_iter(numbers.iter().map(of));
    assert_eq!(
        batch
            .frame_ids("x")
            .unwrap()
            .iter()
            .flatten()
            .copied()
            .collect::<Vec<_>>(),
        expected(|n| format!("p{}/{}", n / 4, n % 4))
    );
    assert_eq!(
        batch.texts("caption").unwrap(),
        expected(|n| format!("No. {n}"))
    );
    assert_values(
        &batch["pet"],
        &Vec::from_iter(numbers.iter().map(|n| (n % 3) as f64)),
    );
    numbers
}

#[test]
fn every_source_is_shuffled_whole_and_resumes_on_other_ranks() -> TestResult {
    let order_in = |form| -> TestResult<Vec<usize>> {
        let reader = stored_as(form);
        let reader = (reader.open(), reader);
        let loader = |size| reader.0.loader().batch_size(size).shuffle(3);
        let mut epoch = loader(4).build()?.epoch(0);
        let mut order = samples_in(&epoch.next().unwrap()?);
        for index in 0..2 {
            let rank = loader(2).rank(Rank::new(index, 2)?).build()?;
            for batch in rank.resume(&epoch.state())? {
                order.extend(samples_in(&batch?));
            }
        }
        Ok(order)
    };
    let expected = order_in("folder")?;
    assert_eq!(BTreeSet::from_iter(&expected).len(), SAMPLES);
    assert!(BTreeSet::from_iter(expected[..4].iter().map(|n| n / 4)).len() > 1);
    for form in FORMS {
        assert_eq!(order_in(form)?, expected, "{form}");
    }
    Ok(())
}

#[test]
fn every_source_has_statistics_clips_joins_and_packs() -> TestResult {
    let folder = stored_as("folder");
    for form in FORMS {
        let data = stored_as(form);
        // The second round reads the cache.
        for _ in 0..2 {
            let statistics = data.open().statistics()?;
            assert_eq!(statistics.task("x")?.mean(), [5.5]);
            assert_eq!(statistics.task("pet")?.class_counts(), [4, 4, 4]);
        }
        let clips = all(&data.builder().frames([0, 3]).build()?);
        assert_eq!(samples_in(&clips), [0, 3, 4, 7, 8, 11], "{form}");
        assert_eq!(clips["pet"].dims(), [3, 2]);

        let joined = data.open().loader().join(&folder.open());
        let both = samples_in(&first_batch(joined.batch_size(2 * SAMPLES))?);
        assert_eq!(both, Vec::from_iter((0..SAMPLES).chain(0..SAMPLES)));

        data.open().packer(data.beside("pack")).write()?;
        let pack = MultiTaskReader::open(data.beside("pack"))?;
        assert_eq!(samples_in(&all(&pack)), Vec::from_iter(0..SAMPLES));
        assert_eq!(pack.statistics()?.task("pet")?.image_pixels(), [12; 3]);
        assert_eq!(
            data.builder().report(data.beside("report.html"))?.faults(),
            0
        );
        assert_says(
            &fs::read_to_string(data.beside("report.html"))?,
            &["No. ", "bird"],
        );
        pack.sheet([0], 0)?;
    }
    Ok(())
}

#[test]
fn a_pack_refuses_other_classes_columns_and_archives() -> TestResult {
    let data = stored_as("csv");
    data.open().packer(data.beside("pack")).write()?;
    let original: Value = serde_json::from_slice(&fs::read(data.path("multitask.json"))?)?;
    let changes: [fn(&mut Value); 3] = [
        |it| it["tasks"]["pet"]["classes"] = json!(["dog", "cat", "bird"]),
        |it| it["tasks"]["caption"]["column"] = json!("pet"),
        |it| it["archives"] = json!("*.tar"),
    ];
    for change in changes {
        let mut manifest = original.clone();
        change(&mut manifest);
        data.describe(manifest);
        assert_says(&data.pack_as_described().unwrap_err(), &["packed"]);
    }
    Ok(())
}

#[test]
fn no_output_replaces_a_table() {
    let data = stored_as("csv");
    let before = fs::read(data.path("p1.csv")).unwrap();
    assert_says(
        &data.builder().report(data.path("p1.csv")).unwrap_err(),
        &["would replace"],
    );
    assert_eq!(fs::read(data.path("p1.csv")).unwrap(), before);
}

/// The dataset of one column with these cells.
fn with_cells(task: impl Into<Task>, cells: &[&str]) -> candle_multitask::Result<Batch> {
    let data = Data::new();
    let rows = cells
        .iter()
        .enumerate()
        .map(|(id, cell)| format!("{id};{cell}\n"));
    data.write("t.csv", format!("id;x\n{}", String::from_iter(rows)));
    let task = task.into().with_table("t.csv").with_column("x");
    let reader = data.bare().task(task.with_id_column("id")).build()?;
    reader.batch(0..reader.len(), 0)
}

#[test]
fn labels_are_names_only_if_the_whole_column_is() -> TestResult {
    let grades = || Label::new("x", ["1", "2", "3"]);
    assert_values(&with_cells(grades(), &["1", "3.0"])?["x"], &[0., 2.]);
    assert_values(&with_cells(grades(), &["1", "0"])?["x"], &[1., 0.]);
    assert_values(
        &with_cells(grades().ignore([0]), &["1", "0"])?["x"],
        &[0., IGNORED],
    );

    let pets = || Label::new("x", PETS).ignore_names(["unsure"]);
    assert_values(
        &with_cells(pets(), &["Dog", "UNSURE", "-1"])?["x"],
        &[1., IGNORED, IGNORED],
    );
    assert_says(
        &with_cells(pets(), &["cat", "dgo"]).unwrap_err(),
        &["line 3", "dgo"],
    );
    assert_says(
        &with_cells(pets(), &["cat", "1"]).unwrap_err(),
        &["line 3", "names"],
    );
    assert_says(
        &with_cells(pets().multiple(), &["cat cat"]).unwrap_err(),
        &["twice"],
    );
    Ok(())
}

#[test]
fn a_time_is_never_rounded_silently() -> TestResult {
    let time = || Task::new(Vector::new("x"));
    let cells = ["1305031102,5", "1305031103,5"];
    assert_says(
        &with_cells(time(), &cells).unwrap_err(),
        &["1305031102.5", "f64"],
    );
    let exact = with_cells(time().with_dtype(Dtype::F64), &cells)?;
    assert_values(&exact["x"], &[1305031102.5, 1305031103.5]);
    let standardized = time().with_normalization(candle_multitask::Normalization::Standardization);
    assert_values(&with_cells(standardized, &cells)?["x"], &[-1., 1.]);
    assert_says(
        &with_cells(time(), &["1,000", "2.5"]).unwrap_err(),
        &["comma", "point"],
    );
    Ok(())
}

#[test]
fn texts_survive_collating_and_are_empty_where_they_are_filled_in() -> TestResult {
    let data = Data::counting(2);
    data.write("words/1.json", r#"{"about": {"alt": "żółw"}}"#);
    let words = Task::new(Text::new("words")).with_files("words/{id}.json");
    let builder = data.builder().task(words.with_key("about.alt"));
    let reader = builder
        .missing(candle_multitask::Missing::FillZero)
        .build()?;
    let batch = Batch::collate(&[reader.get(0)?, reader.get(1)?])?;
    assert_eq!(batch.texts("words").unwrap(), ["", "żółw"]);
    assert_eq!(batch.present("words").unwrap(), [false, true]);
    Ok(())
}

#[test]
fn a_table_of_a_task_can_list_a_split() -> TestResult {
    let data = Data::counting(4);
    data.write("train.csv", "pet,file\ncat,3.npy\n,0.npy\n");
    data.write("val.csv", "pet,file\ndog,1.npy\ndog,2.npy\n");
    let pet = json!({"kind": "label", "classes": PETS, "table": "*.csv", "column": "pet"});
    let pet = with(pet, json!({"id_column": "file"}));
    data.describe(json!({
        "tasks": {"x": plain(1), "pet": pet},
        "missing": "fill_zero",
        "splits": {"train": {"ids": "train.csv"}, "val": {"ids": "val.csv"}},
    }));
    assert!(data.open().split("train")?.ids().eq(["0", "3"]));
    assert_values(&all(&data.open().split("val")?)["pet"], &[1., 1.]);
    Ok(())
}

#[test]
fn labels_have_losses_weights_metrics_and_files_of_predictions() -> TestResult {
    let data = Data::counting(4);
    data.write("t.csv", "0,cat\n1,cat\n2,dog\n3,-1\n");
    let pet = Task::new(Label::new("pet", ["cat", "dog"])).with_table("t.csv");
    let reader = data
        .builder()
        .task(pet.with_id_column(0).with_column(1))
        .build()?;
    let batch = all(&reader);
    let logits = Tensor::new(&[[2f32, 0.], [0., 1.], [0., 3.], [9., 0.]], &Device::Cpu)?;
    // torch.nn.functional.cross_entropy(logits, torch.tensor([0, 0, 1, -100]))
    assert_values(&loss::cross_entropy(&logits, &batch["pet"])?, &[0.496259]);
    let statistics = reader.statistics()?;
    let weights = loss::class_weights(
        statistics.task("pet")?,
        Weighting::MedianFrequency,
        &Device::Cpu,
    )?;
    assert_values(&weights, &[0.75, 1.5]);

    let expected = json!({"accuracy": 2.0 / 3.0, "mean_class_accuracy": 0.75});
    let empty = Metrics::new(reader.task("pet")?, &MetricOptions::new())?;
    let (mut of_batch, mut restored) = (empty.clone(), empty);
    of_batch.add_batch(&batch, &logits)?;
    let writer = Writer::new(&reader, data.beside("out"))?;
    for prediction in reader.restore("pet", &batch, &logits)? {
        restored.add_prediction(&reader, &prediction)?;
        writer.write(&prediction)?;
    }
    writer.finish()?;
    let scores = Scorer::new(&reader, data.beside("out")).score()?;
    scores.worst_sheet(1)?;
    for found in [
        of_batch.to_json(),
        restored.to_json(),
        scores.to_json()["tasks"]["pet"].clone(),
    ] {
        assert_eq!(found, expected);
    }
    Ok(())
}

#[test]
fn a_row_of_a_stack_is_held_to_the_limit_and_not_the_file() -> TestResult {
    let data = Data::new();
    data.put(
        "x.npy",
        [100, 10, 10],
        (0..10_000).map(|index| (index / 100) as f32),
    );
    data.describe(json!({"tasks": {"x": with(plain(1), json!({"files": "x.npy", "rows": true}))}}));
    let limited = |bytes| {
        data.builder()
            .limits(Limits::default().array_bytes(bytes))
            .build()
    };
    assert_values(&limited(2000)?.get("77")?["x"], &[77.; 100]);
    assert_eq!(limited(300).unwrap_err().kind(), ErrorKind::Limit);
    Ok(())
}

#[cfg(feature = "parquet")]
pub fn parquet(contents: &[u8]) -> Data {
    let data = Data::new();
    data.write("t.parquet", contents);
    let task =
        |kind: Value, title: &str| with(kind, json!({"table": "t.parquet", "column": title}));
    data.describe(json!({"missing": "drop", "tasks": {
        "rgb": task(json!({"kind": "rgb"}), "image"),
        "pet": task(json!({"kind": "label", "classes": PETS}), "label"),
        "caption": task(json!({"kind": "text"}), "caption"),
        "place": task(json!({"kind": "vector"}), "place"),
    }}));
    data
}

#[test]
#[cfg(feature = "parquet")]
fn parquet_gives_each_row_its_own_cells_also_in_a_shuffle_and_a_pack() -> TestResult {
    for name in ["plain", "snappy", "zstd"] {
        let data = parquet(&fs::read(fixture(format!("tables/{name}.parquet")))?);
        data.open().packer(data.beside("pack")).write()?;
        for reader in [data.open(), MultiTaskReader::open(data.beside("pack"))?] {
            let batch = first_batch(reader.loader().shuffle(1).batch_size(30))?;
            assert_eq!(batch.len(), 23);
            for (index, id) in batch.ids().iter().enumerate() {
                let (sample, row) = (batch.sample(index)?, id[2..].parse::<f64>()?);
                assert_values(&sample["rgb"], &[row; 72]);
                assert_values(&sample["pet"], &[row % 3.0]);
                assert_values(&sample["place"], &[row, row / 2.0]);
                assert_eq!(sample.texts("caption").unwrap(), [format!("row {row}")]);
            }
        }
    }
    Ok(())
}

#[test]
#[cfg(feature = "parquet")]
fn damaged_parquet_never_panics_and_is_named() -> TestResult {
    let mut random = random(5);
    for name in ["plain", "snappy", "zstd"] {
        let original = fs::read(fixture(format!("tables/{name}.parquet")))?;
        let data = parquet(&original);
        let mut refused = 0;
        for round in 0..300 {
            data.write(
                "t.parquet",
                mutated(&original, random(original.len()), round, &mut random),
            );
            let builder = data
                .builder()
                .limits(Limits::default().array_bytes(1 << 20));
            let read = builder
                .threads(1)
                .build()
                .and_then(|it| it.batch(0..it.len(), 0));
            if let Err(error) = read {
                assert_ne!(error.kind(), ErrorKind::Panic, "{error}");
                refused += usize::from(error.to_string().contains("t.parquet"));
            }
        }
        assert!(refused > 100, "{refused}");
    }
    Ok(())
}

#[test]
#[cfg(feature = "parquet")]
fn parquet_that_numbers_its_classes_otherwise_is_refused() -> TestResult {
    let data = Data::new();
    data.write("a.parquet", fs::read(fixture("tables/plain.parquet"))?);
    let pet = json!({"kind": "label", "table": "a.parquet", "column": "label"});
    let pet = with(pet, json!({"classes": ["bird", "cat", "dog"]}));
    data.describe(json!({"tasks": {"pet": pet}}));
    assert_says(
        &data.refusal(),
        &["a.parquet", "\"cat\" as class 0", "class 1"],
    );
    Ok(())
}

#[test]
#[cfg(feature = "tar")]
fn a_draft_of_shards_with_labels_has_all_shards() -> TestResult {
    let (data, loose) = (Data::new(), Data::new());
    crate::guessing::put_picture(&loose, "a.png", &crate::guessing::photo());
    let photo = fs::read(loose.path("a.png"))?;
    for shard in 0..3 {
        let mut tar = tar::Builder::new(Vec::new());
        for id in 2 * shard..2 * shard + 2 {
            for (extension, bytes) in [("cls", &[b'0' + id % 2][..]), ("png", &photo)] {
                let mut header = tar::Header::new_ustar();
                header.set_size(bytes.len() as u64);
                tar.append_data(&mut header, format!("{id:05}.{extension}"), bytes)?;
            }
        }
        data.write(&format!("shard-{shard:06}.tar"), tar.into_inner()?);
    }
    data.describe(data.bare().draft_manifest()?.manifest().clone());
    assert_values(&data.batch()["label"], &[0.0, 1.0, 0.0, 1.0, 0.0, 1.0]);
    Ok(())
}
