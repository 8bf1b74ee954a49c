//! Dtypes, casts and conversions of nested values.

use candle_core::{DType, Device, Tensor};
use candle_multitask::convert::*;
use candle_multitask::{Array, Dtype, Element};
use serde_json::json;

use crate::common::assert_says;

fn array<T: Element>(elements: &[T], shape: &[usize]) -> Value {
    Array::new(elements.to_vec(), shape).unwrap().into()
}

fn tensor<T: candle_core::WithDType>(elements: &[T], shape: &[usize]) -> Value {
    let tensor = Tensor::from_slice(elements, shape, &Device::Cpu);
    tensor.unwrap().into()
}

/// A map of one entry.
fn map(key: &str, value: impl Into<Value>) -> Value {
    Value::from_iter([(key, value.into())])
}

#[test]
fn dtypes_parse_from_the_names_of_numpy_torch_and_rust() {
    let cases: [(Dtype, &[&str]); 5] = [
        (Dtype::F32, &["f32", "torch.float32", "np.float32", "<f4"]),
        (Dtype::U8, &["u8", "torch.uint8", "numpy.uint8", "|u1"]),
        (Dtype::U64, &["<u8"]),
        (Dtype::Bool, &["np.bool_"]),
        (Dtype::BF16, &["torch.bfloat16"]),
    ];
    for (dtype, names) in cases {
        for name in names {
            assert_eq!(name.parse::<Dtype>().unwrap(), dtype, "{name}");
        }
    }
    assert_says(&"flaot32".parse::<Dtype>().unwrap_err(), &["float32"]);
}

#[test]
fn dtypes_print_as_in_numpy_and_parse_back() {
    for (dtype, name) in [(Dtype::F32, "float32"), (Dtype::U8, "uint8")] {
        assert_eq!(dtype.to_string(), name);
        assert_eq!(name.parse::<Dtype>().unwrap(), dtype);
    }
}

#[test]
fn dtypes_map_to_candle_and_know_their_bounds() {
    assert_eq!(Dtype::Bool.to_candle(), DType::U8);
    assert_eq!(Dtype::U16.to_candle(), DType::U32);
    assert_eq!(Dtype::I8.to_candle(), DType::I64);
    assert_eq!(Dtype::U64.to_candle(), DType::I64);
    assert_eq!(Dtype::try_from(DType::BF16).unwrap(), Dtype::BF16);
    assert_eq!(Dtype::U16.bounds(), (0., 65535.));
    assert_eq!(Dtype::F16.bounds(), (-65504., 65504.));
}

#[test]
fn a_list_has_the_dtype_of_its_first_number() {
    let list = Value::from(json!([[1.5, 2], [3, 4]]));
    assert_eq!(list.dtype(), Some(Dtype::F64));
}

#[test]
fn dtypes_that_candle_lacks_widen_without_loss() {
    let cases = [
        (array(&[65535u16], &[1]), tensor(&[65535u32], &[1])),
        (array(&[-128i8], &[1]), tensor(&[-128i64], &[1])),
        (array(&[i64::MAX as u64], &[1]), tensor(&[i64::MAX], &[1])),
        (true.into(), tensor(&[1u8], &[])),
    ];
    for (value, expected) in cases {
        assert_eq!(Conversion::new().to_tensors(&value).unwrap(), expected);
    }
    let too_large = Conversion::new().to_tensors(&json!(u64::MAX).into());
    assert_says(&too_large.unwrap_err(), &["18446744073709551615"]);
}

#[test]
fn conversions_recurse_and_pass_text_and_none_through() {
    let nested = |list: Value, number: Value| {
        let inner = Value::from_iter([("c", number), ("name", "x".into()), ("none", Value::None)]);
        Value::from_iter([("a", list), ("b", inner)])
    };
    let plain = Value::from(json!({"a": [1, 2], "b": {"c": 0.5, "name": "x", "none": null}}));
    let scalars = vec![tensor(&[1i64], &[]), tensor(&[2i64], &[])];
    let one_by_one = nested(scalars.into(), tensor(&[0.5f32], &[]));
    let wrapped = nested(array(&[1i64, 2], &[2]), array(&[0.5f64], &[]));

    let default = Conversion::new();
    let wrapping = Conversion::new().wrap_sequence(true);
    let without_numbers = Conversion::new().numbers(false);
    assert_eq!(default.to_tensors(&plain).unwrap(), one_by_one);
    assert_eq!(wrapping.to_arrays(&plain).unwrap(), wrapped);
    assert_eq!(without_numbers.to_tensors(&plain).unwrap(), plain);
    assert_eq!(default.to_lists(&one_by_one).unwrap(), plain);
    assert_eq!(default.to_lists(&wrapped).unwrap(), plain);
}

#[test]
fn results_are_contiguous() {
    let matrix = Tensor::new(&[[1f32, 2.], [3., 4.]], &Device::Cpu).unwrap();
    let transposed = Value::from(matrix.t().unwrap());
    let as_tensor = Conversion::new().to_tensors(&transposed).unwrap();
    assert!(as_tensor.as_tensor().unwrap().is_contiguous());
    let as_array = Conversion::new().to_arrays(&transposed).unwrap();
    assert_eq!(as_array, array(&[1f32, 3., 2., 4.], &[2, 2]));
}

#[test]
fn a_mixed_list_is_widened_and_a_ragged_one_refused() {
    let wrapping = Conversion::new().wrap_sequence(true);
    let mixed = wrapping.to_tensors(&json!([1, 2.5]).into());
    assert_eq!(mixed.unwrap(), tensor(&[1f32, 2.5], &[2]));
    let ragged = wrapping.to_tensors(&json!([[1], [2, 3]]).into());
    assert_says(&ragged.unwrap_err(), &["(1) and (2)"]);
}

#[test]
fn casts_wrap_unless_they_are_safe() {
    let nested = |inner: Value| map("a", vec![inner, "x".into()]);
    let wrapping = Conversion::new().dtype(Dtype::U8).wrap_sequence(true);
    let safe = wrapping.clone().safe(true);
    let sources = [
        array(&[256i32, -12], &[2]),
        tensor(&[256f32, -12.], &[2]),
        json!([256, -12]).into(),
    ];
    for source in sources.map(nested) {
        let wrapped = wrapping.to_tensors(&source).unwrap();
        assert_eq!(wrapped, nested(tensor(&[0u8, 244], &[2])));
        let clamped = safe.to_tensors(&source).unwrap();
        assert_eq!(clamped, nested(tensor(&[255u8, 0], &[2])));
    }
}

#[test]
fn a_half_float_overflows_unless_the_cast_is_safe() {
    let to_half = Conversion::new().dtype(Dtype::F16);
    let million = Value::from(1e6);
    assert_eq!(to_half.to_lists(&million).unwrap(), f64::INFINITY.into());
    let clamped = to_half.safe(true).to_lists(&million).unwrap();
    assert_eq!(clamped, 65504.0.into());
}

#[test]
fn a_value_converts_like_another_and_keeps_or_drops_metadata() {
    let tag = Metadata::default().with_id("7").with_file("depth/7.npy");
    let original = array(&[1u16, 2], &[2]).with_metadata(tag.clone());
    let origin = original.origin();
    assert_eq!(origin.container(), Container::Array);
    assert_eq!(origin.dtype(), Some(Dtype::U16));
    assert!(origin.device().is_none());

    let to_floats = Conversion::new().dtype(Dtype::F32);
    let converted = to_floats.to_tensors(&original).unwrap();
    assert_eq!(converted, tensor(&[1f32, 2.], &[2]));
    assert!(converted.origin().device().unwrap().is_cpu());

    let keeping = Conversion::new().keep_metadata(true);
    assert_eq!(keeping.like(&converted, &origin).unwrap(), original);
    let tagged = keeping.to_tensors(&original).unwrap();
    assert_eq!(tagged.metadata(), Some(&tag));
}

#[test]
fn to_tensor_takes_numbers_and_lists() {
    let cases = [
        (json!(3), tensor(&[3i64], &[1])),
        (json!(0.5), tensor(&[0.5f32], &[1])),
        (json!([1, 2]), tensor(&[1i64, 2], &[2])),
    ];
    for (json, expected) in cases {
        assert_eq!(Value::from(to_tensor(&json.into()).unwrap()), expected);
    }
    assert!(to_tensor(&"text".into()).is_err());
}

#[test]
fn dotted_keys_choose_what_becomes_a_tensor_and_tags_stay() {
    let tag = Metadata::default().with_id("7");
    let nested = |b: Value| {
        let inner = Value::from_iter([("b", b.with_metadata(tag.clone())), ("c", 2.into())]);
        map("a", inner.with_metadata(tag.clone()))
    };
    let value = nested(1.into());
    let converted = to_tensor_by_keys(&value, ["a.b"]).unwrap();
    assert_eq!(converted, nested(tensor(&[1i64], &[1])));
    let missing = to_tensor_by_keys(&value, ["a.d"]);
    assert_says(&missing.unwrap_err(), &["\"a.d\""]);
}

#[test]
fn images_go_channels_first() {
    let two_channels = image_to_tensor(&array(&[1u8, 2, 3, 4], &[1, 2, 2])).unwrap();
    let expected = tensor(&[1u8, 3, 2, 4], &[2, 1, 2]);
    assert_eq!(Value::from(two_channels), expected);
    let grey = image_to_tensor(&array(&[0f32; 6], &[2, 3])).unwrap();
    assert_eq!(grey.dims(), [1, 2, 3]);
}

#[test]
fn a_sample_converts_by_what_its_keys_contain() {
    let bytes = || array(&[51u8, 255, 0, 102], &[1, 2, 2]);
    let image = || tensor(&[0.2f32, 0., 1., 0.4], &[2, 1, 2]);
    let channels_first = || tensor(&[51f32, 0., 255., 102.], &[2, 1, 2]);
    let as_is = || tensor(&[51f32, 255., 0., 102.], &[1, 2, 2]);
    let cases = [
        ("rgb_context", vec![bytes()].into(), vec![image()].into()),
        ("depth_mask", bytes(), image()),
        ("raw", map("rgb", bytes()), map("rgb", image())),
        ("fwd_optflow", bytes(), channels_first()),
        ("depth", map("0", bytes()), map("0", as_is())),
        ("pose", json!([[1, 2]]).into(), tensor(&[1f32, 2.], &[1, 2])),
        ("timestep", 3.into(), tensor(&[3f32], &[])),
        ("index", bytes(), bytes()),
        ("rgb_lidar", bytes(), as_is()),
    ];
    let rules = SampleRules::new().rule("lidar", Rule::AsIs);
    for (key, value, expected) in cases {
        let converted = to_tensor_sample(&map(key, value), &rules).unwrap();
        assert_eq!(converted, map(key, expected));
    }
}

#[test]
fn sample_rules_choose_the_dtype_and_can_be_switched_off() {
    let sample = Value::from(json!({"pose": [[1, 2]]}));
    let in_half = to_tensor_sample(&sample, &SampleRules::new().dtype(Dtype::F16)).unwrap();
    assert_eq!(in_half.at("pose").unwrap().dtype(), Some(Dtype::F16));
    let untouched = to_tensor_sample(&sample, &SampleRules::new().enabled(false)).unwrap();
    assert_eq!(untouched, sample);
}
