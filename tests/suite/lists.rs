//! Tasks whose values are a list of any length, none included.

use candle_core::{Device, Tensor};
use candle_multitask::transform::*;
use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::*;

/// Places in an image, as x and y.
struct Spots(String);

impl Representation for Spots {
    fn name(&self) -> &str {
        &self.0
    }

    fn channels(&self) -> usize {
        2
    }

    fn geometry(&self) -> Geometry {
        Geometry::list().with_warp_hook()
    }

    fn follow_warp(&self, values: Values, warp: &Warp) -> Result<Values> {
        let spots = values.to_f64()?;
        let moved = spots
            .chunks(2)
            .flat_map(|spot| warp.apply(spot[0], spot[1]));
        Values::new(moved.collect(), values.shape())
    }

    fn fingerprint(&self) -> Option<String> {
        Some("spots".into())
    }
}

/// Drops the spots that lie left or right of their image.
struct DropOutside;

impl Transform for DropOutside {
    fn name(&self) -> &str {
        "drop_outside"
    }

    fn applies_to(&self, task: &dyn Representation) -> bool {
        task.geometry().is_list()
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        let [_, width] = canvas.size();
        canvas.retain_rows(|spot| (0.0..width as f64).contains(&spot[0]))
    }
}

fn registry() -> Registry {
    Registry::new()
        .kind("spots", |name, _| Ok(Spots(name.into())))
        .step("drop_outside", |_| Ok(DropOutside))
}

/// Images of 2×4 pixels with three spots, none and one.
fn spots(more: Value) -> Data {
    let data = Data::new();
    for id in 0..3 {
        data.png(&format!("rgb/{id}.png"), [2, 4, 3], &[50 * id; 24]);
    }
    data.put("spots/0.npy", [3, 2], [0_f32, 0., 1., 1., 3., 0.]);
    data.put("spots/1.npy", [0, 2], [0_f32; 0]);
    data.put("spots/2.npy", [1, 2], [2_f32, 1.]);
    let tasks = json!({"rgb": {"kind": "rgb"}, "spots": {"kind": "spots"}});
    data.describe(with(json!({"tasks": tasks}), more));
    data
}

fn builder(data: &Data) -> ReaderBuilder {
    data.builder().registry(registry())
}

fn assert_are_as_stored(batch: &Batch) {
    assert_eq!(batch["spots"].dims(), [3, 3, 2]);
    let rows = [[0., 0., 1., 1., 3., 0.], [0.; 6], [2., 1., 0., 0., 0., 0.]];
    assert_values(&batch["spots"], rows.as_flattened());
    assert_values(&batch["spots.valid"], &[1., 1., 1., 0., 0., 0., 1., 0., 0.]);
}

#[test]
fn a_batch_pads_lists_to_the_longest_and_to_at_least_one_row() -> TestResult {
    let data = spots(json!({}));
    let reader = builder(&data).build()?;
    assert_are_as_stored(&all(&reader));

    let empty = reader.batch(["1"], 0)?;
    assert_eq!(empty["spots"].dims(), [1, 1, 2]);
    assert_values(&empty["spots.valid"], &[0.]);
    assert_eq!(empty.present("spots"), Some(&[true][..]));
    Ok(())
}

#[test]
fn text_and_json_hold_lists_of_any_length() -> TestResult {
    let texts = ["0 0\n1 1\n3 0\n", "", "2 1\n"];
    let arrays = ["[[0, 0], [1, 1], [3, 0]]", "[]", "[[2, 1]]"];
    for (extension, files) in [("txt", texts), ("json", arrays)] {
        let data = spots(json!({}));
        std::fs::remove_dir_all(data.path("spots"))?;
        for (id, text) in files.iter().enumerate() {
            data.write(&format!("spots/{id}.{extension}"), text);
        }
        assert_are_as_stored(&builder(&data).build()?.batch(0..3, 0)?);
    }
    Ok(())
}

#[test]
fn a_list_follows_its_image_and_a_step_drops_rows() -> TestResult {
    let data = spots(json!({"transforms": [
        {"op": "crop", "pos": [1, 0], "size": [2, 2]},
        {"op": "drop_outside"},
        {"op": "random_horizontal_flip", "prob": 1},
    ]}));
    let batch = all(&builder(&data).build()?);
    // Columns 1 and 2 are kept, and become 1 and 0.
    assert_eq!(batch["spots"].dims(), [3, 1, 2]);
    assert_values(&batch["spots"], &[1., 1., 0., 0., 0., 1.]);
    assert_values(&batch["spots.valid"], &[1., 0., 1.]);
    Ok(())
}

#[test]
fn the_frames_of_a_clip_share_one_length() -> TestResult {
    let data = spots(json!({"frames": [0, 1]}));
    let batch = builder(&data).build()?.batch(["1"], 0)?;
    assert_eq!(batch["spots"].dims(), [1, 2, 1, 2]);
    assert_values(&batch["spots.valid"], &[0., 1.]);
    Ok(())
}

#[test]
fn only_present_tells_a_missing_list_from_an_empty_one() -> TestResult {
    let data = spots(json!({"missing": "fill_zero"}));
    std::fs::remove_file(data.path("spots/0.npy"))?;
    let reader = builder(&data).build()?;
    let batch = all(&reader);
    assert_eq!(batch.present("spots"), Some(&[false, true, true][..]));
    assert_values(&batch["spots.valid"], &[0., 0., 1.]);
    assert_eq!(reader.batch(["0"], 0)?["spots"].dims(), [1, 1, 2]);
    Ok(())
}

#[test]
fn a_sample_that_is_skipped_does_not_lengthen_the_batch() -> TestResult {
    let data = spots(json!({}));
    data.write("rgb/0.png", "damaged");
    let reader = builder(&data).build()?;
    let batch = first_batch(reader.loader().batch_size(3).skip_corrupt(true))?;
    assert_values(&batch["spots.valid"], &[0., 0., 1.]);
    Ok(())
}

#[test]
fn statistics_are_over_all_rows() -> TestResult {
    let data = spots(json!({}));
    let statistics = builder(&data).build()?.statistics()?;
    assert_near(statistics.task("spots")?.mean(), &[1.5, 0.5], 1e-12);
    Ok(())
}

#[test]
fn a_pack_holds_lists_and_a_resized_one_moves_them() -> TestResult {
    let data = spots(json!({}));
    let reader = builder(&data).build()?;
    let open = |name| {
        MultiTaskReader::builder(data.beside(name))
            .registry(registry())
            .manifest()
    };
    for (name, compress) in [("plain", false), ("compressed", true)] {
        reader
            .packer(data.beside(name))
            .compress(compress)
            .write()?;
        assert_are_as_stored(&all(&open(name).build()?));
    }
    reader
        .packer(data.beside("resized"))
        .resize([4, 8])
        .write()?;
    let batch = open("resized").build()?.batch(1..3, 0)?;
    assert_values(&batch["spots"], &[0., 0., 4.5, 2.5]);
    Ok(())
}

#[test]
fn lists_of_different_lengths_are_no_finding_and_can_be_drawn() -> TestResult {
    let data = spots(json!({}));
    let findings = builder(&data).check()?;
    assert_eq!(findings.faults(), 0, "{findings}");
    assert!(!findings.to_string().contains("spots"), "{findings}");
    builder(&data)
        .build()?
        .sheet(0..3, 0)?
        .save(data.beside("sheet.png"))?;
    assert_eq!(
        builder(&data).report(data.beside("report.html"))?.faults(),
        0
    );
    Ok(())
}

#[test]
fn a_users_own_list_goes_through_a_pipeline() -> TestResult {
    let sample = Sample::new("mine")
        .with(
            "rgb",
            Tensor::zeros((2, 4, 3), candle_core::DType::U8, &Device::Cpu)?,
        )
        .with(
            "spots",
            Tensor::new(&[[0_f32, 1.], [9., 9.]], &Device::Cpu)?,
        )
        .with("spots.valid", Tensor::new(&[1_u8, 0], &Device::Cpu)?);
    let tasks = [Rgb::new("rgb").into(), Spots("spots".into()).into()];
    let pipeline = Pipeline::new([RandomFlip::horizontal().probability(1.0).into()])?;
    let flipped = sample.transformed(&pipeline, &tasks, 0)?;
    assert_values(&flipped["spots"], &[3., 1., 0., 0.]);
    assert_values(&flipped["spots.valid"], &[1., 0.]);
    Ok(())
}

#[test]
fn other_columns_and_a_list_without_a_mask_are_refused() -> TestResult {
    let data = spots(json!({}));
    data.put("spots/2.npy", [2, 3], [0_f32; 6]);
    let error = builder(&data).build()?.get("2").unwrap_err();
    assert_says(&error, &["2.npy", "(N, 2)"]);

    let unmasked = Task::new(Spots("spots".into())).with_mask(false);
    assert_says(
        &builder(&data).task(unmasked).build().unwrap_err(),
        &["spots", "mask"],
    );
    Ok(())
}

#[test]
fn a_users_mask_has_an_entry_for_each_row_of_a_list() -> TestResult {
    let tasks = [Rgb::new("rgb").into(), Spots("spots".into()).into()];
    let zeros = |shape: &[usize]| Tensor::zeros(shape, candle_core::DType::U8, &Device::Cpu);
    let transformed = |rows, entries| {
        let sample = Sample::new("mine")
            .with("rgb", zeros(&[2, 4, 3])?)
            .with("spots", zeros(&[rows, 2])?)
            .with("spots.valid", zeros(&[entries])?);
        sample.transformed(&Pipeline::new([])?, &tasks, 0)
    };
    assert_values(&transformed(0, 0)?["spots.valid"], &[0.]);
    assert_says(&transformed(2, 3).unwrap_err(), &["spots", "(3", "(2"]);
    Ok(())
}

#[test]
fn lists_of_any_length_are_saved_in_their_stored_units() -> TestResult {
    let data = Data::new();
    let path = data.path("spots.npy");
    let plain = Task::new(Spots("spots".into()));
    let task = plain.clone().with_scale([0.5]).with_select([1, 0]);
    for rows in 0..3 {
        let values = &[1_f32, 2., 3., 4.][..2 * rows];
        task.save_to_disk(&Tensor::from_slice(values, (rows, 2), &Device::Cpu)?, &path)?;
        let stored = plain.load_from_disk(&path)?;
        assert_eq!(stored.dims(), [rows, 2]);
        assert_values(&stored, &[4., 2., 8., 6.][..2 * rows]);
        assert_values(&task.load_from_disk(&path)?, &[1., 2., 3., 4.][..2 * rows]);
    }
    let values = Tensor::new(&[[1_f32, 2.], [3., 9.]], &Device::Cpu)?;
    let refusal = task.with_clip([0., 4.]).save_to_disk(&values, &path);
    assert_says(&refusal.unwrap_err(), &["row 1 is [3.0, 9.0]"]);
    Ok(())
}

#[test]
fn a_pack_holds_thousands_of_different_lengths() -> TestResult {
    const LENGTHS: usize = 2000;
    let spots_of = |rows: usize| (0..rows).flat_map(move |row| [rows as u8, (row / 64) as u8]);
    let data = Data::new();
    for rows in 0..LENGTHS {
        data.put(&format!("spots/{rows}.npy"), [rows, 2], spots_of(rows));
    }
    data.describe(json!({"tasks": {"spots": {"kind": "spots"}}}));
    let reader = builder(&data).build()?;
    for (name, compress) in [("plain", false), ("compressed", true)] {
        let folder = data.beside(name);
        reader.packer(&folder).compress(compress).write()?;
        let pack = MultiTaskReader::builder(folder).registry(registry());
        let pack = pack.manifest().build()?;
        assert_eq!(pack.len(), LENGTHS);
        assert_values(&pack.batch(["0"], 0)?["spots.valid"], &[0.]);
        for rows in [1, 2, 32, 33, 1000, LENGTHS - 1] {
            let expected: Vec<f64> = spots_of(rows).map(f64::from).collect();
            assert_values(&pack.batch([rows], 0)?["spots"], &expected);
        }
    }
    Ok(())
}

#[test]
fn a_pack_of_a_split_without_lists_fills_them() -> TestResult {
    let splits = json!({"train": {"ids": ["1", "2"]}, "val": {"ids": ["0"]}});
    let data = spots(json!({"missing": "fill_zero", "splits": splits}));
    std::fs::remove_file(data.path("spots/0.npy"))?;
    let folder = data.beside("pack");
    builder(&data)
        .build()?
        .split("val")?
        .packer(&folder)
        .write()?;
    let pack = MultiTaskReader::builder(folder).registry(registry());
    let batch = all(&pack.manifest().build()?);
    assert_eq!(batch["spots"].dims(), [1, 1, 2]);
    assert_eq!(batch.present("spots"), Some(&[false][..]));
    Ok(())
}

#[test]
fn a_join_pads_the_lists_of_all_datasets_and_masks_those_that_one_lacks() -> TestResult {
    let data = spots(json!({}));
    let reader = builder(&data).build()?;
    let photos = reader.with_tasks(["rgb"])?;
    let joined = photos.loader().join(&reader).samples_per_batch([1, 2]);
    let batches: Vec<Batch> = joined.build()?.epoch(0).collect::<Result<_>>()?;
    assert_eq!(batches[0]["spots"].dims(), [3, 3, 2]);
    let valid = [0., 0., 0., 1., 1., 1., 0., 0., 0.];
    assert_values(&batches[0]["spots.valid"], &valid);
    assert_eq!(batches[0].present("spots"), Some(&[false, true, true][..]));
    // The last batch has the empty list and the one of one row.
    assert_values(&batches[2]["spots"], &[0., 0., 0., 0., 2., 1.]);
    Ok(())
}

#[test]
fn a_join_refuses_a_list_beside_a_vector_of_as_many_channels() -> TestResult {
    let lists = spots(json!({}));
    let vectors = Data::new();
    vectors.put("spots/0.npy", [2], [1_f32, 2.]);
    vectors.describe(json!({"tasks": {"spots": {"kind": "vector", "channels": 2}}}));
    let joined = builder(&lists).build()?.loader().join(&vectors.open());
    let error = joined.build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert_says(&error, &["spots", "a list of 2 channels"]);
    Ok(())
}

#[test]
fn the_length_of_a_list_is_no_size_to_group_by() -> TestResult {
    let data = spots(json!({}));
    let reader = builder(&data).build()?;
    for reader in [reader.with_tasks(["spots"])?, reader] {
        let grouped = reader.loader().batch_size(3).group_by_size(true);
        assert_are_as_stored(&first_batch(grouped)?);
    }
    Ok(())
}

#[test]
fn evaluation_refuses_a_list_and_passes_over_it_beside_an_image() -> TestResult {
    use candle_multitask::evaluate::*;

    let data = spots(json!({}));
    let reader = builder(&data).build()?;
    let batch = all(&reader);
    let (rgb, list) = (reader.task("rgb")?, reader.task("spots")?);
    let inputs = [batch["rgb"].clone()];
    let model = |_: &[Tensor]| Ok(vec![batch["spots"].clone()]);
    let windows = SlidingWindows::new(&[rgb], &[list], [2, 2]);
    let errors = [
        reader.restore("spots", &batch, &batch["spots"]).err(),
        Flips::new(&[rgb], &[list]).run(&inputs, model).err(),
        windows.run(&inputs, model).err(),
    ];
    for error in errors {
        assert_says(&error.unwrap(), &["spots", "is a list"]);
    }
    let error = Metrics::new(list, &MetricOptions::new()).unwrap_err();
    assert_says(&error, &["spots", "only images"]);
    let scorer = Scorer::new(&reader, data.path("")).registry(registry());
    let error = scorer.clone().tasks(["spots"]).score().unwrap_err();
    assert_says(&error, &["spots", "only images"]);

    assert_eq!(reader.restore("rgb", &batch, &batch["rgb"])?.len(), 3);
    let scores = scorer.score()?;
    assert_eq!(Vec::from_iter(scores.iter().map(|it| it.0)), ["rgb"]);
    Ok(())
}

#[test]
fn a_loss_over_lists_leaves_their_padding_out() -> TestResult {
    let data = spots(json!({}));
    let reader = builder(&data).build()?;
    let l1_of_ones = |batch: Batch| {
        let ones = batch["spots"].ones_like()?;
        loss::masked_l1(&ones, &batch["spots"], &batch["spots.valid"])
    };
    // The four spots are off by 1 + 1, 0 + 0, 2 + 1 and 1 + 0.
    assert_values(&l1_of_ones(all(&reader))?, &[6.0 / 8.0]);
    assert_values(&l1_of_ones(reader.batch(["1"], 0)?)?, &[0.0]);
    Ok(())
}

#[test]
fn an_empty_list_keeps_its_columns_through_conversions() -> TestResult {
    let empty = convert::Value::from(Array::new(Vec::<f32>::new(), [0, 2])?);
    let conversion = convert::Conversion::new().dtype(Dtype::F64);
    let tensor = conversion.to_tensors(&empty)?;
    assert_eq!(tensor.as_tensor().unwrap().dims(), [0, 2]);
    let array = conversion.to_arrays(&tensor)?;
    assert_eq!(array.as_array().unwrap().shape(), [0, 2]);
    assert_eq!(conversion.to_lists(&array)?, convert::Value::List(vec![]));

    let ragged = vec![empty, Array::new(vec![2_f32, 1.], [1, 2])?.into()];
    let stacked = conversion.wrap_sequence(true).to_tensors(&ragged.into());
    assert_says(&stacked.unwrap_err(), &["(0, 2) and (1, 2)"]);
    Ok(())
}

#[test]
fn python_gets_a_list_with_its_mask_and_without_warps() -> TestResult {
    let data = spots(json!({}));
    let reader = builder(&data).build()?;
    for (id, rows) in [("0", 3), ("1", 1)] {
        let samples = [
            bindings::sample(&reader, id, 0, 0)?,
            bindings::raw_sample(&reader, id)?,
        ];
        for sample in samples {
            let shape_of = |key: &str| {
                let (_, array) = sample.arrays.iter().find(|(own, _)| own == key).unwrap();
                array.shape().to_vec()
            };
            assert_eq!(shape_of("spots"), [rows, 2]);
            assert_eq!(shape_of("spots.valid"), [rows]);
            assert!(bindings::warps(&sample.batch, "spots")?.is_none());
        }
    }
    Ok(())
}

/// Measured distances, of which some may be holes.
struct Ranges(String);

impl Representation for Ranges {
    fn name(&self) -> &str {
        &self.0
    }

    fn channels(&self) -> usize {
        1
    }

    fn geometry(&self) -> Geometry {
        Geometry::list().with_holes()
    }

    fn keeps_size(&self) -> bool {
        true
    }
}

#[test]
fn the_dtype_of_an_empty_list_is_not_held_to_that_of_the_others() -> TestResult {
    let data = Data::new();
    // NumPy saves an empty list as f64.
    data.put("ranges/0.npy", [0], [0_f64; 0]);
    data.put("ranges/1.npy", [2], [1000_u16, 3000]);
    data.put("ranges/2.npy", [0], [0_u8; 0]);
    let open = || data.bare().task(Task::new(Ranges("ranges".into()))).build();
    assert_eq!(open()?.statistics()?.task("ranges")?.mean(), [2000.0]);

    data.put("ranges/3.npy", [1], [2_f32]);
    let error = open()?.statistics().unwrap_err();
    assert_says(&error, &["3.npy", "1.npy", "units may differ"]);
    Ok(())
}

#[test]
fn the_cache_and_the_parts_of_ranks_keep_empty_lists() -> TestResult {
    let data = spots(json!({}));
    let reader = builder(&data).cache_dir(data.beside("cache")).build()?;
    // The second rank has only the empty list.
    for rank in 0..3 {
        reader.write_statistics_part(Rank::new(rank, 3)?, data.beside("parts"))?;
    }
    let merged = reader.merge_statistics(data.beside("parts"))?;
    assert_eq!(merged, reader.statistics()?);
    let spots = merged.task("spots")?;
    assert_eq!((spots.count(), spots.max()), (&[4, 4][..], &[3., 1.][..]));
    assert_near(spots.std(), &[1.25_f64.sqrt(), 0.5], 1e-12);

    for id in [0, 2] {
        data.put(&format!("spots/{id}.npy"), [0, 2], [0_u8; 0]);
    }
    let of_none = reader.statistics()?;
    assert_eq!(of_none.task("spots")?.count(), [0, 0]);
    assert!(of_none.task("spots")?.mean()[0].is_nan());
    Ok(())
}
