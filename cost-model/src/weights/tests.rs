use super::*;
use crate::features::row;
use crate::tests::{BLUR, facts};
use crate::{Analytic, Cost};

/// These files have fewer features and terms, and a smaller network. Every later release must read them.
#[test]
fn a_file_of_each_version_still_corrects_the_prices() {
    let files: [&[u8]; 2] =
        [include_bytes!("version-1.safetensors"), include_bytes!("version-2.safetensors")];
    for bytes in files {
        let (model, stages) = (Model::from_bytes(bytes).unwrap(), facts(BLUR, ""));
        let ratio = model.stage_seconds(&stages)[0] / Analytic.stage_seconds(&stages)[0];
        assert!((0.2..5.0).contains(&ratio) && (ratio - 1.0).abs() > 0.01, "{ratio}");
        assert_eq!(Model::from_bytes(&model.to_bytes().unwrap()).unwrap(), model);
    }
}

fn edited(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let (mut bytes, start) =
        (bytes.to_vec(), bytes.windows(old.len()).position(|text| text == old.as_bytes()).unwrap());
    bytes[start..start + new.len()].copy_from_slice(new.as_bytes());
    bytes
}

#[test]
fn an_input_that_is_gone_is_frozen_at_its_mean() {
    let (model, position) =
        (Model::shipped(), input_names().iter().position(|name| name == "is_update").unwrap());
    let without = Model::from_bytes(&edited(&model.to_bytes().unwrap(), "is_update", "is_upshot")).unwrap();
    let own = row(&facts(BLUR, "")[0]);
    let mut at_mean = own.clone();
    at_mean.inputs[position] = model.means[position];
    let [frozen, expected, before] =
        [(&without, &own), (&model, &at_mean), (&model, &own)].map(|(it, row)| it.row_seconds([row])[0]);
    assert!(
        (frozen / expected - 1.0).abs() < 1e-5 && (frozen / before - 1.0).abs() > 1e-3,
        "{frozen} {expected} {before}"
    );
}

#[test]
fn version_1_gets_the_means_that_it_lacks() {
    let model = Model::from_bytes(include_bytes!("version-1.safetensors")).unwrap();
    let lane_use = model.means[input_names().iter().position(|name| name == "lane_use").unwrap()];
    assert!((0.7..1.0).contains(&lane_use), "{lane_use}");
}

#[test]
fn weights_of_another_kind_are_refused_with_the_reason() {
    let (bytes, refusal) = (Model::untrained().to_bytes().unwrap(), |bytes: &[u8]| {
        Model::from_bytes(bytes).unwrap_err().to_string()
    });
    assert!(refusal(&edited(&bytes, r#"format_version\":2"#, r#"format_version\":3"#)).contains("version 3"));
    assert!(
        refusal(&edited(include_bytes!("version-1.safetensors"), "lane_use", "lane_ust"))
            .contains("has no `lane_ust`")
    );
    assert!(refusal(&bytes[..bytes.len() - 1]).contains("not a file"));
}
