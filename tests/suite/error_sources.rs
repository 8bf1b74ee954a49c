//! The errors behind this crate's errors.

use std::error::Error as _;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};

use candle_core::{Device, Tensor};
use candle_multitask::{Error, ErrorKind, Npz, Task};

use crate::common::*;

fn error_of_loading(name: &str, contents: Option<&[u8]>) -> Error {
    let data = Data::new();
    if let Some(contents) = contents {
        data.write(name, contents);
    }
    Task::new(Npz::new("x", 1))
        .load_from_disk(data.path(name))
        .unwrap_err()
}

fn source_of<T: std::error::Error + 'static>(error: &Error) -> &T {
    error
        .source()
        .expect("it has a source")
        .downcast_ref()
        .expect("the source has this type")
}

#[test]
fn the_error_of_the_system_or_a_decoder_is_the_source() {
    let absent = error_of_loading("a.npy", None);
    assert_eq!(
        source_of::<io::Error>(&absent).kind(),
        io::ErrorKind::NotFound
    );

    let json = error_of_loading("a.json", Some(b"[1,\n2,]"));
    assert_eq!(source_of::<serde_json::Error>(&json).line(), 2);

    let png = error_of_loading("a.png", Some(b"this is no picture"));
    assert!(matches!(source_of(&png), png::DecodingError::Format(_)));

    let jpeg = error_of_loading("a.jpg", Some(b"this is no picture"));
    assert!(
        jpeg.source()
            .unwrap()
            .is::<zune_jpeg::errors::DecodeErrors>()
    );

    let npz = error_of_loading("a.npz", Some(b"this is no archive"));
    assert!(npz.source().unwrap().is::<rawzip::Error>());
}

#[test]
fn the_error_of_candle_is_the_source() {
    let scalar = Tensor::new(1f32, &Device::Cpu).unwrap();
    let error = Error::from(scalar.dim(3).unwrap_err());
    assert_eq!(
        source_of::<candle_core::Error>(&error).to_string(),
        error.cause()
    );
}

#[test]
fn a_source_survives_cloning_and_changes_neither_the_message_nor_the_traits() {
    fn clone<T: Clone + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>(value: &T) -> T {
        value.clone()
    }
    let plain = Error::new(ErrorKind::Io, "it failed");
    assert!(plain.source().is_none());

    let error = clone(&plain.with_source(io::Error::other("the reason")));
    assert_eq!(error.to_string(), "it failed");
    assert_eq!(source_of::<io::Error>(&error).to_string(), "the reason");
}
