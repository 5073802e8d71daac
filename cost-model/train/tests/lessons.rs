//! The executable, on a made-up machine where the second of two terms costs more the larger an input is.

use std::process::{Command, Stdio};

use loopwright_network::{Example, Fit, Lesson, Part, Row, initial, predict};

fn group(scale: f32) -> Vec<Example> {
    let example = |input: f32| {
        let row = Row { inputs: vec![input, 1.0], seconds: vec![scale * (2.0 - input), scale * input] };
        let seconds = f64::from(row.seconds[0] + row.seconds[1] * (1.0 + 2.0 * input));
        Example { parts: vec![Part { rows: vec![row], seconds }], seconds }
    };
    [0.1, 0.3, 0.5, 0.7, 0.9].map(example).into()
}

fn fit(lesson: &Lesson) -> Fit {
    let mut command = Command::new(env!("CARGO_BIN_EXE_loopwright-train"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    postcard::to_io(lesson, child.stdin.take().unwrap()).unwrap();
    postcard::from_bytes(&child.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn training_fits_a_group_that_it_has_not_seen_and_is_repeatable() {
    let (groups, held_out) = (vec![group(1e-3), group(4e-3)], vec![group(2e-3)]);
    let lesson = Lesson {
        start: initial(2, 2),
        groups,
        weights: vec![1.0; 2],
        held_out,
        steps: 200,
        learning_rate: 3e-3,
        seed: 0,
    };
    let first = fit(&lesson);
    for example in group(3e-3) {
        let ratio = predict(&first.parameters, example.rows())[0] / example.seconds;
        assert!((ratio - 1.0).abs() < 0.15, "{ratio}");
    }
    assert_eq!(first, fit(&lesson));
}
