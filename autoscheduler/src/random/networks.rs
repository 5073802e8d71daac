//! A few layers of a network, as importers write them: fixed sizes, channels innermost, and constant weights.
//!
//! Inputs and weights are near `[0, 1]`, and each sum is scaled back to that range.

use super::writer::Writer;

/// The multiply-adds of a typical layer.
const WORK: (f64, f64) = (3e6, 1.2e8);
const SIDES: &[i32] = &[7, 7, 8, 10, 12, 13, 14, 14, 16, 19, 20, 24, 28, 28, 32, 38, 48, 56, 64, 80, 112];
const TOKENS: &[i32] = &[1, 16, 32, 49, 50, 64, 77, 100, 128, 197, 256, 384, 512];
const CHANNELS: &[i32] =
    &[16, 24, 32, 40, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 512, 640, 768, 1024, 1536];

/// A Func of `c`, `x` and `y`. A sequence of tokens has one row, and no `y`.
#[derive(Clone)]
struct Map {
    name: String,
    channels: i32,
    width: i32,
    height: Option<i32>,
}

impl Map {
    fn at(&self, c: &str, x: &str, y: &str) -> String {
        format!(
            "{}({c}, {x}{})",
            self.name,
            if self.height.is_some() { format!(", {y}") } else { String::new() }
        )
    }

    fn here(&self) -> String {
        self.at("c", "x", "y")
    }

    fn points(&self) -> f64 {
        f64::from(self.width * self.height.unwrap_or(1))
    }

    fn extents(&self) -> Vec<i32> {
        [self.channels, self.width].into_iter().chain(self.height).collect()
    }
}

struct Network {
    writer: Writer,
    work: f64,
}

type Block = fn(&mut Network, &Map) -> Map;

const PICTURE_BLOCKS: &[Block] = &[
    Network::convolution,
    Network::convolution,
    Network::minimal_filtering,
    Network::minimal_filtering,
    Network::inverted_residual,
    Network::inverted_residual,
    Network::separable,
    Network::dense,
    Network::pool,
];
const TOKEN_BLOCKS: &[Block] =
    &[Network::dense, Network::feed_forward, Network::feed_forward, Network::attention, Network::layer_norm];

/// The text of the network that `seed` stands for.
pub fn source(seed: u64) -> String {
    let mut writer = Writer::new(seed);
    let (work, is_picture) = (writer.log_uniform(WORK.0, WORK.1), writer.chance(0.7));
    let width = writer.pick(if is_picture { SIDES } else { TOKENS });
    let mut network = Network { writer, work };
    let mut head = Map { name: "given".into(), channels: 0, width, height: is_picture.then_some(width) };
    head.channels = network.channels_near((work / head.points() / if is_picture { 4.0 } else { 1.0 }).sqrt());
    network.declare("input given", &head.extents());
    for _ in 0..network.writer.pick(&[1, 2, 2, 3]) {
        head =
            network.writer.pick(if is_picture { PICTURE_BLOCKS } else { TOKEN_BLOCKS })(&mut network, &head);
    }
    network.writer.line(format!("output {} like {:?}", head.name, head.extents()));
    network.writer.finish()
}

impl Network {
    fn declare(&mut self, head: &str, extents: &[i32]) {
        let dims = extents.iter().enumerate().map(|(dim, extent)| format!("d{dim} = {extent}"));
        self.writer.line(format!("{head}: f32[{}]", dims.collect::<Vec<_>>().join(", ")));
    }

    fn constant(&mut self, extents: &[i32]) -> String {
        let name = self.writer.func_name("constant");
        self.declare(&format!("constant input {name}"), extents);
        name
    }

    /// The name of a new Func of `args`.
    fn func(&mut self, stem: &str, args: &str, value: &str) -> String {
        let name = self.writer.func_name(stem);
        self.writer.line(format!("{name}({args}) = {value}"));
        name
    }

    fn define(&mut self, stem: &str, like: &Map, value: &str) -> Map {
        let args = if like.height.is_some() { "c, x, y" } else { "c, x" };
        Map { name: self.func(stem, args, value), ..like.clone() }
    }

    fn channels_near(&mut self, wanted: f64) -> i32 {
        let wanted = wanted * self.writer.log_uniform(0.7, 1.4);
        let distance = |channels: &i32| (f64::from(*channels) / wanted).ln().abs();
        CHANNELS.iter().copied().min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(16)
    }

    /// Those of a layer that reads `taps` points of `a` for each of its own.
    fn filters(&mut self, a: &Map, taps: i32) -> i32 {
        let affordable = self.work / (a.points() * f64::from(a.channels * taps));
        self.channels_near(affordable.clamp(f64::from(a.channels) / 4.0, f64::from(a.channels) * 4.0))
    }

    /// Adds a bias to sums of `terms` products, and perhaps applies an activation.
    fn finish(&mut self, sums: &Map, terms: i32) -> Map {
        let bias = self.constant(&[sums.channels]);
        let biased = self.define(
            "biased",
            sums,
            &format!("{} * {:.9} + {bias}(c) * 0.3", sums.here(), 1.0 / f64::from(terms)),
        );
        let activations =
            ["select(v < 0, 0, v)", "select(v < 0, 0, v)", "clamp(v, 0, 6)", "v / (1 + exp(-v))", "v"];
        let value = self.writer.pick(&activations).replace('v', &biased.here());
        self.define("active", sums, &value)
    }

    fn padded(&mut self, a: &Map, margin: i32) -> Map {
        let outside = |var: &str| format!("{var} - {margin} < 0 || {var} - {margin} >= {}", a.width);
        let [x, y] = ["x", "y"].map(|var| format!("clamp(likely({var} - {margin}), 0, {})", a.width - 1));
        self.define(
            "padded",
            a,
            &format!("select({}, 0, {}, 0, likely({}))", outside("y"), outside("x"), a.at("c", &x, &y)),
        )
    }

    /// A padded `a`'s element of channel `c` under the taps `r` and `s`, and the shape that sliding those gives.
    fn window(&mut self, a: &Map, c: &str, size: i32) -> (String, Map) {
        let stride = if a.width >= 14 && self.writer.chance(0.3) { 2 } else { 1 };
        let tap = self.padded(a, size / 2).at(c, &format!("x * {stride} + r"), &format!("y * {stride} + s"));
        let width = (a.width - 1) / stride + 1;
        (tap, Map { width, height: Some(width), ..a.clone() })
    }

    fn convolution(&mut self, a: &Map) -> Map {
        let size = self.writer.pick(&[3, 3, 3, 3, 5]);
        let (tap, mut shape) = self.window(a, "k", size);
        shape.channels = self.filters(&Map { channels: a.channels, ..shape.clone() }, size * size);
        let given = self.constant(&[size, size, a.channels, shape.channels]);
        let weights = self.func("weights", "c, k, r, s", &format!("{given}(r, s, k, c)"));
        let domain = format!("k in 0..{}, r in 0..{size}, s in 0..{size}", a.channels);
        let sums = self.define("convolved", &shape, &format!("sum({domain}, {tap} * {weights}(c, k, r, s))"));
        self.finish(&sums, a.channels * size * size)
    }

    /// A convolution by Winograd's F(2x2, 3x3).
    fn minimal_filtering(&mut self, a: &Map) -> Map {
        let both_ways = |which: [&str; 2], arms: &str, at: &dyn Fn(usize, usize) -> String| {
            let line = |which: &str, value: &dyn Fn(usize) -> String| {
                let arms =
                    arms.chars().map(|it| it.to_digit(4).map_or(it.into(), |digit| value(digit as usize)));
                format!("mux({which}, {})", arms.collect::<String>())
            };
            line(which[1], &|y| line(which[0], &|x| at(x, y)))
        };
        let (padded, shape) = (self.padded(a, 1), Map { channels: self.filters(a, 4), ..a.clone() });
        let given = self.constant(&[shape.channels, a.channels, 4, 4]);
        let weights = self.func("weights", "c, k, u, v", &format!("{given}(c, k, u, v)"));
        let sample = |x, y| padded.at("c", &format!("2 * x + {x}"), &format!("2 * y + {y}"));
        let tiles = self.func(
            "tiles",
            "c, x, y, u, v",
            &both_ways(["u", "v"], "0 - 2, 1 + 2, 1 - 2, 1 - 3", &sample),
        );
        let terms = format!("sum(k in 0..{}, {tiles}(k, x, y, u, v) * {weights}(c, k, u, v))", a.channels);
        let products = self.func("products", "c, x, y, u, v", &terms);
        let product = |u, v| format!("{products}(c, x / 2, y / 2, {u}, {v})");
        let sums = self.define(
            "convolved",
            &shape,
            &both_ways(["x % 2", "y % 2"], "0 + 1 + 2, 1 - 2 - 3", &product),
        );
        self.finish(&sums, 4 * a.channels)
    }

    fn depthwise(&mut self, a: &Map) -> Map {
        let size = self.writer.pick(&[3, 3, 3, 5]);
        let ((tap, shape), given) = (self.window(a, "c", size), self.constant(&[size, size, a.channels]));
        let weights = self.func("weights", "c, r, s", &format!("{given}(r, s, c)"));
        let terms = format!("sum(r in 0..{size}, s in 0..{size}, {tap} * {weights}(c, r, s))");
        let sums = self.define("filtered", &shape, &terms);
        self.finish(&sums, size * size)
    }

    fn pool(&mut self, a: &Map) -> Map {
        let (tap, shape) = self.window(a, "c", 3);
        self.define("pooled", &shape, &format!("maximum(r in 0..3, s in 0..3, {tap})"))
    }

    fn projected(&mut self, a: &Map, channels: i32) -> Map {
        let given = self.constant(&[a.channels, channels]);
        let weights = self.func("weights", "c, k", &format!("{given}(k, c)"));
        let terms = format!("sum(k in 0..{}, {} * {weights}(c, k))", a.channels, a.at("k", "x", "y"));
        let sums = self.define("projected", &Map { channels, ..a.clone() }, &terms);
        self.finish(&sums, a.channels)
    }

    fn dense(&mut self, a: &Map) -> Map {
        let channels = self.filters(a, 1);
        self.projected(a, channels)
    }

    fn separable(&mut self, a: &Map) -> Map {
        let filtered = self.depthwise(a);
        self.dense(&filtered)
    }

    /// `middle` between a projection to more channels and one back, plus `a` if that has the same shape.
    fn widened(&mut self, a: &Map, middle: Block) -> Map {
        let affordable = (self.work / (a.points() * f64::from(a.channels * a.channels))) as i32;
        let wide = self.projected(a, a.channels * affordable.clamp(2, 6));
        let wide = middle(self, &wide);
        let narrow = self.projected(&wide, a.channels);
        match narrow.width == a.width {
            true => self.define("residual", a, &format!("({} + {}) * 0.5", narrow.here(), a.here())),
            false => narrow,
        }
    }

    fn inverted_residual(&mut self, a: &Map) -> Map {
        self.widened(a, Network::depthwise)
    }

    fn feed_forward(&mut self, a: &Map) -> Map {
        self.widened(a, |_, wide| wide.clone())
    }

    fn layer_norm(&mut self, a: &Map) -> Map {
        let mean = |term: String| format!("sum(k in 0..{0}, {term}) / {0}.0", a.channels);
        let centre = self.func("mean", "x", &mean(a.at("k", "x", "")));
        let centred = self.define("centred", a, &format!("{} - {centre}(x)", a.here()));
        let variance = self.func("variance", "x", &mean(format!("{0} * {0}", centred.at("k", "x", ""))));
        let scale = self.constant(&[a.channels]);
        self.define(
            "normal",
            a,
            &format!("{} / sqrt({variance}(x) + 1.0) * {scale}(c) + 0.5", centred.here()),
        )
    }

    fn attention(&mut self, a: &Map) -> Map {
        let (depth, tokens) = (self.writer.pick(&[32, 64]), a.width);
        let channels = (a.channels / depth).max(1) * depth;
        let [queries, keys, values] = [(); 3].map(|()| self.projected(a, channels).name);
        let keys = self.func("turned", "j, k, h", &format!("{keys}(h * {depth} + k, j)"));
        let terms =
            format!("sum(k in 0..{depth}, {queries}(h * {depth} + k, x) * {keys}(j, k, h)) / {depth}.0");
        let scores = self.func("scores", "j, x, h", &terms);
        let top = self.func("top", "x, h", &format!("maximum(k in 0..{tokens}, {scores}(k, x, h))"));
        let powers = self.func("powers", "j, x, h", &format!("exp({scores}(j, x, h) - {top}(x, h))"));
        let total = self.func("total", "x, h", &format!("sum(k in 0..{tokens}, {powers}(k, x, h))"));
        let shares = self.func("shares", "j, x, h", &format!("{powers}(j, x, h) / {total}(x, h)"));
        let terms = format!("sum(k in 0..{tokens}, {shares}(k, x, h) * {values}(h * {depth} + c, k))");
        let mixed = self.func("mixed", "c, x, h", &terms);
        let joined = self.define(
            "joined",
            &Map { channels, ..a.clone() },
            &format!("{mixed}(c % {depth}, x, c / {depth})"),
        );
        self.projected(&joined, a.channels)
    }
}
