//! WAV files, in and out.

use hound::{SampleFormat, WavReader, WavSpec, WavWriter};

use crate::folder::Folder;

/// Two frames of full-scale fractions: one half and minus one, and with a second channel a quarter and zero.
fn write(folder: &Folder, name: &str, channels: u16, bits_per_sample: u16, sample_format: SampleFormat) {
    let spec = WavSpec { channels, sample_rate: 22_050, bits_per_sample, sample_format };
    let mut writer = WavWriter::create(folder.path(name), spec).unwrap();
    for sample in [[0.5, 0.25], [-1.0, 0.0]].iter().flat_map(|frame| &frame[..channels.into()]) {
        match sample_format {
            SampleFormat::Float => writer.write_sample(*sample as f32),
            SampleFormat::Int => writer.write_sample((sample * f64::from(bits_per_sample - 1).exp2()) as i32),
        }
        .unwrap();
    }
    writer.finalize().unwrap();
}

#[test]
fn samples_of_any_depth_are_scaled_to_the_declared_type() {
    let floats = Folder::with("input a: f32[x, c]  output b(x, c) like a = a(x, c)");
    let shorts = Folder::with("input a: i16[x]  output b(x) like a = a(x)");
    for (bits, format) in
        [8, 16, 24, 32].map(|bits| (bits, SampleFormat::Int)).into_iter().chain([(32, SampleFormat::Float)])
    {
        write(&floats, "in.WAV", 2, bits, format);
        floats.ok("run p.lw --interpret --input in.WAV --output out.npy");
        assert_eq!(floats.load::<f32>("out.npy"), (vec![2, 2], vec![0.5, -1.0, 0.25, 0.0]), "{bits} bits");
        write(&shorts, "in.wav", 1, bits, format);
        shorts.ok("run p.lw --interpret --input in.wav --output out.npy");
        assert_eq!(shorts.load::<i16>("out.npy"), (vec![2], vec![16384, -32768]), "{bits} bits");
    }
}

#[test]
fn a_filtered_sound_keeps_its_rate_and_its_channels() {
    let folder =
        Folder::with("input a: f32[x, c]  b = recursive_filter(a, causal(x, 1, 0.5))  output b like a");
    write(&folder, "in.wav", 2, 16, SampleFormat::Int);
    folder.ok("run p.lw --input in.wav --output out.wav");
    let reader = WavReader::open(folder.path("out.wav")).unwrap();
    assert_eq!((reader.spec().sample_rate, reader.spec().channels), (22_050, 2));
    assert_eq!(reader.into_samples().collect::<Result<Vec<f32>, _>>().unwrap(), [0.5, 0.25, -0.75, 0.125]);
}

#[test]
fn a_sound_that_does_not_fit_is_refused_with_the_reason() {
    let folder = Folder::with("input a: f32[x]  output b(x) like a = u8(a(x))");
    write(&folder, "stereo.wav", 2, 16, SampleFormat::Int);
    write(&folder, "mono.wav", 1, 16, SampleFormat::Int);
    folder.write("cut.wav", &std::fs::read(folder.path("mono.wav")).unwrap()[..45]);
    folder.write("text.wav", "no sound");
    folder.fails("run p.lw --input stereo.wav --output b.npy", &["2 channels", "[x, c]"]);
    folder.fails("run p.lw --input cut.wav --output b.npy", &["cut short"]);
    folder.fails("run p.lw --input text.wav --output b.npy", &["not a WAV file"]);
    folder.fails("run p.lw --input mono.wav --output b.wav", &["the output is u8"]);
}
