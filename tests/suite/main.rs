//! The tests of the public API and the command. They are one program, so that they are linked once.

/// The tests run on the allocator that programs are told to install, so batches reuse memory here
/// as they do in training.
#[global_allocator]
static ALLOCATOR: candle_multitask::BatchAllocator = candle_multitask::BatchAllocator::new();

mod common;

mod agreement;
#[cfg(feature = "cli")]
mod archives;
mod axes_and_poses;
#[cfg(feature = "cli")]
mod bench_command;
mod camera_files;
mod cameras;
mod clips;
mod color_steps;
#[cfg(feature = "cli")]
mod command;
mod compressed_packs;
#[cfg(all(feature = "hdf5", feature = "matlab"))]
mod containers;
mod contrast;
mod conventions;
mod convert;
mod cropped_arrays;
#[cfg(all(feature = "cli", unix))]
mod dataset_files;
mod datasets;
#[cfg(feature = "cli")]
mod default_drafts;
mod default_findings;
#[cfg(feature = "cli")]
mod default_formats;
mod default_geometry;
mod default_index;
#[cfg(feature = "cli")]
mod default_outputs;
mod default_ranks;
#[cfg(feature = "cli")]
mod default_scores;
mod default_splits;
mod default_values;
mod device;
mod drafted_tables;
mod drawn_batches;
mod encodings;
mod error_sources;
mod faults;
mod following;
mod formats;
mod geometric_steps;
mod guessing;
mod init;
mod inspect;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod interrupt;
mod joins;
mod jpeg_crops;
mod label_runs;
mod layouts;
mod lenses;
mod lists;
mod loader;
mod loss;
mod manual;
mod metrics;
#[cfg(feature = "cli")]
mod mpi;
mod normalize_as;
mod number_files;
mod objects;
mod own_files;
mod pack;
mod pack_settings;
#[cfg(feature = "pictures")]
mod palette_labels;
mod parts;
#[cfg(feature = "pictures")]
mod picture_formats;
mod pictures;
mod planning;
mod plans;
mod png_crops;
mod precision;
#[cfg(all(feature = "exr", feature = "tiff"))]
mod rasters;
mod reader;
mod recipes;
mod resized_packs;
mod restoring;
#[cfg(feature = "s3")]
mod s3;
mod scene_clips;
#[cfg(feature = "cli")]
mod scoring;
mod scoring_mistakes;
mod stage_times;
mod statistics;
mod step_options;
mod storage_warnings;
mod stored_formats;
mod tables;
mod task_keys;
#[cfg(all(feature = "cli", unix))]
mod terminal;
mod times;
mod transforms;
mod trees;
mod unlabelled;
mod valid_from;
mod windows_and_flips;
mod without_files;
mod writer;
