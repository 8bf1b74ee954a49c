//! Dtypes, casts and conversions of nested values.

use candle_core::{DType, Device, Tensor};
use candle_multitask::convert::*;
use candle_multitask::{Array, Dtype, Element};
use serde_json::json;

fn array<T: Element>(elements: &[T], shape: &[usize]) -> Value {
    Array::new(elements.to_vec(), shape).unwrap().into()
}

fn tensor<T: candle_core::WithDType>(elements: &[T], shape: &[usize]) -> Value {
    Tensor::from_slice(elements, shape, &Device::Cpu)
        .unwrap()
        .into()
}

#[test]
fn dtypes_parse_print_map_and_know_their_bounds() {
    for (names, dtype) in [
        (
            ["float32", "f32", "torch.float32", "np.float32", "<f4"],
            Dtype::F32,
        ),
        (
            ["uint8", "u8", "torch.uint8", "numpy.uint8", "|u1"],
            Dtype::U8,
        ),
    ] {
        assert!(
            names
                .iter()
                .all(|name| name.parse::<Dtype>().unwrap() == dtype)
        );
        assert_eq!(dtype.to_string(), names[0]);
    }
    assert_eq!(
        ["<u8", "np.bool_", "torch.bfloat16"].map(|name| name.parse::<Dtype>().unwrap()),
        [Dtype::U64, Dtype::Bool, Dtype::BF16]
    );
    assert!(
        "flaot32"
            .parse::<Dtype>()
            .unwrap_err()
            .to_string()
            .contains("float32")
    );
    assert_eq!(
        [Dtype::Bool, Dtype::U16, Dtype::I8, Dtype::U64].map(Dtype::to_candle),
        [DType::U8, DType::U32, DType::I64, DType::I64]
    );
    assert_eq!(Dtype::try_from(DType::BF16).unwrap(), Dtype::BF16);
    assert_eq!(
        [Dtype::U16.bounds(), Dtype::F16.bounds()],
        [(0., 65535.), (-65504., 65504.)]
    );
    assert_eq!(
        Value::from(json!([[1.5, 2], [3, 4]])).dtype(),
        Some(Dtype::F64)
    );
}

#[test]
fn dtypes_that_candle_lacks_widen_without_loss() {
    let convert = |value: Value| Conversion::new().to_tensors(&value);
    assert_eq!(
        convert(array(&[65535u16], &[1])).unwrap(),
        tensor(&[65535u32], &[1])
    );
    assert_eq!(
        convert(array(&[-128i8], &[1])).unwrap(),
        tensor(&[-128i64], &[1])
    );
    assert_eq!(
        convert(array(&[i64::MAX as u64], &[1])).unwrap(),
        tensor(&[i64::MAX], &[1])
    );
    assert_eq!(convert(true.into()).unwrap(), tensor(&[1u8], &[]));
    assert!(
        convert(json!(u64::MAX).into())
            .unwrap_err()
            .to_string()
            .contains("18446744073709551615")
    );
}

#[test]
fn conversions_recurse_and_pass_text_and_none_through() {
    let value = Value::from(json!({"a": [1, 2], "b": {"c": 0.5, "name": "x", "none": null}}));
    let inner =
        |c: Value| Value::from_iter([("c", c), ("name", "x".into()), ("none", Value::None)]);
    let one_by_one = Value::from_iter([
        ("a", vec![tensor(&[1i64], &[]), tensor(&[2i64], &[])].into()),
        ("b", inner(tensor(&[0.5f32], &[]))),
    ]);
    assert_eq!(Conversion::new().to_tensors(&value).unwrap(), one_by_one);
    let wrapped = Value::from_iter([
        ("a", array(&[1i64, 2], &[2])),
        ("b", inner(array(&[0.5f64], &[]))),
    ]);
    assert_eq!(
        Conversion::new()
            .wrap_sequence(true)
            .to_arrays(&value)
            .unwrap(),
        wrapped
    );
    assert_eq!(
        Conversion::new().numbers(false).to_tensors(&value).unwrap(),
        value
    );
    assert_eq!(
        [&one_by_one, &wrapped].map(|converted| Conversion::new().to_lists(converted).unwrap()),
        [value.clone(), value]
    );
}

#[test]
fn results_are_contiguous_and_a_list_is_widened_or_refused() {
    let turned = Value::from(
        Tensor::new(&[[1f32, 2.], [3., 4.]], &Device::Cpu)
            .unwrap()
            .t()
            .unwrap(),
    );
    assert!(
        Conversion::new()
            .to_tensors(&turned)
            .unwrap()
            .as_tensor()
            .unwrap()
            .is_contiguous()
    );
    assert_eq!(
        Conversion::new().to_arrays(&turned).unwrap(),
        array(&[1f32, 3., 2., 4.], &[2, 2])
    );
    let wrap = |json: serde_json::Value| {
        Conversion::new()
            .wrap_sequence(true)
            .to_tensors(&json.into())
    };
    assert_eq!(wrap(json!([1, 2.5])).unwrap(), tensor(&[1f32, 2.5], &[2]));
    assert!(wrap(json!([[1], [2, 3]])).is_err());
}

#[test]
fn casts_wrap_unless_they_are_safe() {
    for source in [
        array(&[256i32, -12], &[2]),
        tensor(&[256f32, -12.], &[2]),
        json!([256, -12]).into(),
    ] {
        let (nested, bytes) = (
            |inner: Value| Value::from_iter([("a", vec![inner, "x".into()])]),
            Conversion::new().dtype(Dtype::U8).wrap_sequence(true),
        );
        assert_eq!(
            bytes.to_tensors(&nested(source.clone())).unwrap(),
            nested(tensor(&[0u8, 244], &[2]))
        );
        assert_eq!(
            bytes.safe(true).to_tensors(&nested(source)).unwrap(),
            nested(tensor(&[255u8, 0], &[2]))
        );
    }
    let halves = |safe| {
        Conversion::new()
            .dtype(Dtype::F16)
            .safe(safe)
            .to_lists(&1e6.into())
            .unwrap()
    };
    assert_eq!(
        [halves(false), halves(true)],
        [f64::INFINITY.into(), 65504.0.into()]
    );
}

#[test]
fn a_value_converts_like_another_and_keeps_or_drops_metadata() {
    let tag = Metadata::default().with_id("7").with_file("depth/7.npy");
    let original = array(&[1u16, 2], &[2]).with_metadata(tag.clone());
    let origin = original.origin();
    assert_eq!(
        (
            origin.container(),
            origin.dtype(),
            origin.device().is_none()
        ),
        (Container::Array, Some(Dtype::U16), true)
    );
    let converted = Conversion::new()
        .dtype(Dtype::F32)
        .to_tensors(&original)
        .unwrap();
    assert_eq!(converted, tensor(&[1f32, 2.], &[2]));
    assert!(converted.origin().device().unwrap().is_cpu());
    assert_eq!(
        Conversion::new()
            .keep_metadata(true)
            .like(&converted, &origin)
            .unwrap(),
        original
    );
    assert_eq!(
        Conversion::new()
            .keep_metadata(true)
            .to_tensors(&original)
            .unwrap()
            .metadata(),
        Some(&tag)
    );
}

#[test]
fn to_tensor_takes_numbers_and_lists_by_dotted_keys() {
    let convert = |json: serde_json::Value| to_tensor(&json.into()).map(Value::from);
    assert_eq!(
        [json!(3), json!(0.5), json!([1, 2])].map(|json| convert(json).unwrap()),
        [
            tensor(&[3i64], &[1]),
            tensor(&[0.5f32], &[1]),
            tensor(&[1i64, 2], &[2])
        ]
    );
    assert!(convert(json!("text")).is_err());
    let value = Value::from(json!({"a": {"b": 1, "c": 2}}));
    assert_eq!(
        to_tensor_by_keys(&value, ["a.b"]).unwrap(),
        Value::from_iter([(
            "a",
            Value::from_iter([("b", tensor(&[1i64], &[1])), ("c", 2.into())])
        )])
    );
    assert!(
        to_tensor_by_keys(&value, ["a.d"])
            .unwrap_err()
            .to_string()
            .contains("\"a.d\"")
    );
}

#[test]
fn images_go_channels_first() {
    assert_eq!(
        Value::from(image_to_tensor(&array(&[1u8, 2, 3, 4], &[1, 2, 2])).unwrap()),
        tensor(&[1u8, 3, 2, 4], &[2, 1, 2])
    );
    assert_eq!(
        image_to_tensor(&array(&[0f32; 6], &[2, 3])).unwrap().dims(),
        [1, 2, 3]
    );
}

#[test]
fn a_sample_converts_by_what_its_keys_contain() {
    let (bytes, image) = (
        array(&[51u8, 255, 0, 102], &[1, 2, 2]),
        tensor(&[0.2f32, 0., 1., 0.4], &[2, 1, 2]),
    );
    let as_is = tensor(&[51f32, 255., 0., 102.], &[1, 2, 2]);
    let cases = [
        (
            "rgb_context",
            vec![bytes.clone()].into(),
            vec![image.clone()].into(),
        ),
        ("depth_mask", bytes.clone(), image.clone()),
        (
            "raw",
            Value::from_iter([("rgb", bytes.clone())]),
            Value::from_iter([("rgb", image)]),
        ),
        (
            "fwd_optflow",
            bytes.clone(),
            tensor(&[51f32, 0., 255., 102.], &[2, 1, 2]),
        ),
        (
            "depth",
            Value::from_iter([("0", bytes.clone())]),
            Value::from_iter([("0", as_is.clone())]),
        ),
        ("pose", json!([[1, 2]]).into(), tensor(&[1f32, 2.], &[1, 2])),
        ("timestep", 3.into(), tensor(&[3f32], &[])),
        ("index", bytes.clone(), bytes.clone()),
        ("rgb_lidar", bytes, as_is),
    ];
    let (sample, rules) = (
        Value::from_iter(cases.clone().map(|case| (case.0, case.1))),
        SampleRules::new().rule("lidar", Rule::AsIs),
    );
    assert_eq!(
        to_tensor_sample(&sample, &rules).unwrap(),
        Value::from_iter(cases.map(|case| (case.0, case.2)))
    );
    assert_eq!(
        to_tensor_sample(&sample, &rules.clone().enabled(false)).unwrap(),
        sample
    );
    assert_eq!(
        to_tensor_sample(&sample, &rules.dtype(Dtype::F16))
            .unwrap()
            .at("pose")
            .unwrap()
            .dtype(),
        Some(Dtype::F16)
    );
}
