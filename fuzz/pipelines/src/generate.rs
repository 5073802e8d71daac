//! Writes small pipelines whose coordinates are as awkward as the language allows.
//!
//! Each statement is one line. On tame data, every read is inside its input.

use itertools::Itertools;
use loopwright_core::ir::Type;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The line that marks a pipeline which reads at coordinates that have no bounds, so that data can stop it.
pub const MAY_STOP: &str = "# Hostile data may stop this.";

const LAYOUTS: [&[&str]; 6] = [&["x"], &["x"], &["x", "y"], &["x", "y"], &["c", "x", "y"], &["x", "y", "c"]];
const TYPES: [Type; 9] =
    [Type::F32, Type::F32, Type::F32, Type::F64, Type::U8, Type::I16, Type::I32, Type::I32, Type::U32];
const FAR: [&str; 7] =
    ["2147483647", "2147483646", "2000000000", "-2147483647", "-2000000000", "limit", "limit"];
/// What follows a reduction variable in a `where`, so that each lane has a limit of its own.
const BY_COLUMN: [&str; 6] =
    ["+ x - a.x.min", "+ x - a.x.min", "* 3 + x", "- x / 2", "+ min(x, limit)", "+ select(x > 9, x, 3)"];

/// A Func or an input with the pipeline's dimensions.
#[derive(Clone)]
struct Picture {
    name: String,
    ty: Type,
    /// Whether it has values beyond the inputs' edges.
    is_total: bool,
}

struct Writer {
    rng: ChaCha8Rng,
    dims: &'static [&'static str],
    lines: Vec<String>,
    pictures: Vec<Picture>,
    /// Funcs of one coordinate, which may be any.
    tables: Vec<(String, Type)>,
    /// Whether the definition at hand may read only what is total.
    is_total: bool,
    /// The reduction variable that is in scope, if any.
    rvar: Option<String>,
    /// Whether only its `where` keeps it at zero, so that it may be added to a coordinate of an input.
    is_rvar_zero: bool,
    may_stop: bool,
    names: usize,
}

pub fn source(seed: u64) -> String {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (dims, may_stop) = (LAYOUTS[rng.random_range(0..LAYOUTS.len())], rng.random_ratio(2, 5));
    let (lines, pictures, tables) = Default::default();
    let mut writer = Writer {
        rng,
        dims,
        lines,
        pictures,
        tables,
        is_total: true,
        rvar: None,
        is_rvar_zero: false,
        may_stop,
        names: 0,
    };
    writer.declarations();
    for _ in 0..writer.pick(&[0, 1, 1, 2, 2, 3, 4]) {
        writer.step();
    }
    writer.outputs();
    writer.lines.join("\n") + "\n"
}

impl Writer {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).expect("there is a choice").clone()
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn args(&self) -> String {
        self.dims.join(", ")
    }

    fn declarations(&mut self) {
        self.lines.extend(self.may_stop.then(|| MAY_STOP.to_owned()));
        let pinned = self.rng.random();
        let dims = self.dims.iter().map(|&dim| if dim == "c" && pinned { "c = 3" } else { dim }).join(", ");
        let inputs =
            [("a", Type::F32), ("b", self.pick(&TYPES)), ("n", self.pick(&TYPES[5..])), ("map", Type::I32)];
        for (name, ty) in inputs {
            let kind = self.pick(&["", "", "constant "]);
            self.lines.push(format!("{kind}input {name}: {ty}[{dims}]"));
            let edge = self.pick(&[
                "repeat_edge",
                "repeat_edge",
                "repeat_edge",
                "mirror_image",
                "mirror_interior",
                "repeat_image",
                "constant_exterior",
            ]);
            let exterior = if edge == "constant_exterior" { ", 1" } else { "" };
            self.lines.push(format!("{name}_edge = {edge}({name}{exterior})"));
            self.pictures.push(Picture { name: name.into(), ty, is_total: false });
            self.pictures.push(Picture { name: format!("{name}_edge"), ty, is_total: true });
        }
        let (element, scale) =
            (self.pick(&TYPES), self.pick(&["0.5", "0.75", "1.5", "2.5", "0.37", "-1.25"]));
        self.lines.push(format!("input lut: {element}[i]"));
        self.lines.push("table offsets: i32[4] = [2, -3, 0, 1]".into());
        self.lines.push(format!("param scale: f32 = {scale}"));
        self.lines.push("param limit: i32 = 2".into());
        self.lines.push("param tame_share: f32 = 0.99  param tame_one: i32 = 1".into());
    }

    fn step(&mut self) {
        match self.rng.random_range(0..11) {
            10 => self.dot_product(),
            0 | 1 => self.histogram(),
            2 => self.scan(),
            3 => self.table(),
            4 => self.peak(),
            _ => drop(self.picture("f")),
        }
    }

    fn picture(&mut self, stem: &str) -> Picture {
        self.is_total = stem == "free" || self.rng.random_ratio(3, 4);
        let (name, ty) = (self.name(stem), self.pick(&TYPES));
        let value = if self.rng.random_ratio(1, 3) { self.reduction(ty) } else { self.value(ty, 3) };
        self.lines.push(format!("{name}({}) = {value}", self.args()));
        self.pictures.push(Picture { name, ty, is_total: self.is_total });
        self.pictures[self.pictures.len() - 1].clone()
    }

    /// Narrow values times adjacent taps, which one instruction multiplies and adds.
    fn dot_product(&mut self) {
        self.is_total = true;
        let (name, taps) = (self.name("dot"), self.name("taps"));
        let (ty, tap) = self.pick(&[(Type::I16, Type::I16), (Type::U8, Type::I8), (Type::U8, Type::I16)]);
        self.lines.push(format!("table {taps}: {tap}[5] = [3, -7, 11, 2, -5]"));
        let count = self.rng.random_range(2..=4);
        let terms = (0..count)
            .map(|k| format!("i32({}) * i32({taps}(limit % 2 + {k}))", self.value(ty, 1)))
            .join(" + ");
        self.lines.push(format!("{name}({}) = {terms}", self.args()));
        self.pictures.push(Picture { name, ty: Type::I32, is_total: true });
    }

    fn outputs(&mut self) {
        let last = self.picture("out");
        self.lines.push(format!("output {}", last.name));
        let earlier = self.pictures[8..self.pictures.len() - 1].choose(&mut self.rng).cloned();
        if let Some(other) = earlier.filter(|_| self.rng.random_ratio(1, 3)) {
            self.lines.push(format!("output {}", other.name));
        } else if self.rng.random_ratio(1, 6) {
            let other = self.picture("free");
            self.lines.push(format!("output {}", other.name));
        }
    }

    fn table(&mut self) {
        let (name, ty) = (self.name("curve"), self.pick(&TYPES));
        let value = self.pick(&[
            "i % 7",
            "i / 3 % 5",
            "select(i > 2, 3, 1)",
            "offsets(i % 4) + 3",
            "lut(clamp(i, 0, 3))",
        ]);
        self.lines.push(format!("{name}(i) = {}", converted(value, ty)));
        self.tables.push((name, ty));
    }

    /// The variables of a whole input, as the domain of an update.
    fn everywhere(&self) -> String {
        self.dims.iter().map(|dim| format!("{dim} in a.{dim}")).join(", ")
    }

    fn histogram(&mut self) {
        self.is_total = false;
        let (name, bin) = (self.name("bins"), self.data_index(2));
        let condition =
            if self.rng.random_ratio(1, 4) { format!(" where {}", self.condition(1)) } else { String::new() };
        let update = self.pick(&["+= 1", "+= 1", "= (x - a.x.min) % 9"]);
        self.lines.push(format!("{name}(i) = 0"));
        self.lines.push(format!("{name}({bin}) {update} over {}{condition}", self.everywhere()));
        if self.rng.random() {
            self.lines
                .push(format!("{name}(r) += {name}(r - 1) over r in 1..{}", self.rng.random_range(2..20)));
        }
        if self.rng.random_ratio(1, 5) {
            self.lines.push(format!("output {name}"));
        }
        self.tables.push((name, Type::I32));
    }

    fn scan(&mut self) {
        self.is_total = true;
        let (name, ty) = (self.name("scan"), self.pick(&TYPES));
        let (value, op) = (self.value(ty, 2), self.pick(&["max", "min"]));
        let [here, before] = ["r", "r - 1"].map(|at| format!("{name}({})", self.args().replace('x', at)));
        self.lines.push(format!("{name}({}) = {value}", self.args()));
        self.lines.push(format!("{here} = {op}({here}, {before}) over r in a.x"));
        self.pictures.push(Picture { name, ty, is_total: true });
    }

    /// A coordinate that comes from a reduction.
    fn peak(&mut self) {
        self.is_total = false;
        let (name, which, value) =
            (self.name("peak"), self.pick(&["argmax", "argmin"]), self.value(Type::F32, 1));
        let position = self.dims.iter().position(|&dim| dim == "x").expect("each layout has it");
        self.lines.push(format!("{name}() = {which}({}, {value})", self.everywhere()));
        self.is_total = true;
        let (moved, source) = (self.name("f"), self.total_picture());
        let at = if self.may_stop {
            format!("{name}().{position}")
        } else {
            format!("clamp({name}().{position}, a.x.min, a.x.max)")
        };
        let at = self.args().replace('x', &format!("{at} - a.x.min + x"));
        self.lines.push(format!("{moved}({}) = {}({at})", self.args(), source.name));
        self.pictures.push(Picture { name: moved, ..source });
    }

    fn total_picture(&mut self) -> Picture {
        let total = self.pictures.iter().filter(|picture| picture.is_total).cloned().collect_vec();
        self.recent(&total)
    }

    fn recent(&mut self, pictures: &[Picture]) -> Picture {
        let start = if self.rng.random() { pictures.len().saturating_sub(2) } else { 0 };
        self.pick(&pictures[start..])
    }

    fn reduction(&mut self, ty: Type) -> String {
        let (z, range) = (self.name("z"), self.pick(&["0..4", "-1..=1", "0..2", "0..9", "0..limit % 5"]));
        let (far, order) = (self.pick(&FAR), self.pick(&["<", "<=", ">", ">="]));
        self.rvar = Some(z.clone());
        let condition = match self.rng.random_range(0..10) {
            0 | 1 => format!(" where {z} {order} {far}"),
            2 | 8 => format!(" where {z} {} {order} {far}", self.pick(&BY_COLUMN)),
            3 => format!(" where {z} * 2 - 1 {order} {far} && {z} != 1"),
            4 => format!(" where x + {z} {order} a.x.max"),
            5 => format!(" where {}", self.condition(1)),
            6 => format!(" where {z} * {z} {order} {}", self.pick(&["4", "limit"])),
            7 => {
                self.is_rvar_zero = true;
                format!(" where {z} * {z} < {}", self.pick(&["1", "tame_one"]))
            }
            _ => String::new(),
        };
        let (reducer, value) = (self.pick(&["sum", "sum", "maximum", "minimum"]), self.value(ty, 2));
        (self.rvar, self.is_rvar_zero) = (None, false);
        format!("{reducer}({z} in {range}{condition}, {value})")
    }

    fn condition(&mut self, depth: u32) -> String {
        let (ty, order, far) = (self.pick(&TYPES), self.pick(&["<", "<=", ">", ">=", "!="]), self.pick(&FAR));
        match self.rng.random_range(0..6) {
            0 => format!("x - a.x.min - 3 {order} {far}"),
            1 => "x % 3 == 1".into(),
            2 => format!("is_nan({})", self.value(Type::F32, depth)),
            _ => format!("{} {order} 2", self.value(ty, depth)),
        }
    }

    fn value(&mut self, ty: Type, depth: u32) -> String {
        if depth == 0 || self.rng.random_ratio(1, 3) {
            return self.read(ty, depth);
        }
        let forms: &[&str] = if ty.is_float() {
            &[
                "(A + B)",
                "(A - B)",
                "(A * B)",
                "(A / B)",
                "(A / 4)",
                "(A * 0.5)",
                "min(A, B)",
                "max(A, B)",
                "max(0, A)",
                "abs(A)",
                "floor(A)",
                "(1 / sqrt(A))",
                "lerp(A, B, 0.25)",
                "exp(A)",
                "log(A)",
                "pow(A, B)",
                "tanh(A)",
                "(A % 3)",
                "select(C, A, B)",
            ]
        } else {
            &[
                "(A + B)",
                "(A - B)",
                "(A * 3)",
                "(A / 2)",
                "(A % 5)",
                "min(A, B)",
                "max(A, B)",
                "(A & 7)",
                "(A >> 1)",
                "select(C, A, B)",
            ]
        };
        let form = self.pick(forms);
        self.filled(form, |writer, hole| match hole {
            'C' => writer.condition(depth - 1),
            _ => writer.value(ty, depth - 1),
        })
    }

    /// `form` with text in place of each capital letter.
    fn filled(&mut self, form: &str, mut fill: impl FnMut(&mut Writer, char) -> String) -> String {
        form.chars()
            .map(|letter| if letter.is_uppercase() { fill(self, letter) } else { letter.into() })
            .collect()
    }

    fn read(&mut self, ty: Type, depth: u32) -> String {
        let call = match self.rng.random_range(0..8) {
            0 if depth > 0 => format!("lut({})", self.small_index(depth - 1)),
            1 | 2 if depth > 0 && !self.tables.is_empty() => {
                let (name, _) = self.pick(&self.tables.clone());
                format!("{name}({})", self.data_index(depth - 1))
            }
            _ => {
                let readable =
                    self.pictures.iter().filter(|it| it.is_total || !self.is_total).cloned().collect_vec();
                let picture = self.recent(&readable);
                let dims = self.dims;
                let at = |&dim: &&str| match dim {
                    "c" => self.pick(&["c", "c", "c", "0", "2 - c"]).to_owned(),
                    _ if picture.is_total => self.coordinate(dim, depth),
                    _ => self.inside(dim, depth),
                };
                let call = format!("{}({})", picture.name, dims.iter().map(at).join(", "));
                if picture.ty == ty {
                    return call;
                }
                call
            }
        };
        if self.rng.random_ratio(1, 6) { format!("{ty}({call})") } else { converted(&call, ty) }
    }

    /// A coordinate near `var`, or anywhere.
    fn coordinate(&mut self, var: &str, depth: u32) -> String {
        let forms: &[&str] = match self.rng.random_range(0..10) {
            0..4 => &["V", "V", "V + 1", "V - 2", "V + Z", "V + 2 * Z"],
            4 => &[
                "V / 2",
                "2 * V + 1",
                "V - V % 2",
                "select(V % 2 == 0, V + 1, V - 1)",
                "min(V, limit)",
                "max(V, limit)",
                "V + offsets(V % 4)",
                "i32(abs(V - 3))",
            ],
            5 | 6 => &[
                "M + i32(f32(V - M) * scale)",
                "M + i32(floor((f32(V - M) + 0.5) * scale - 0.5)) + Z",
                "M + i32(ceil(f32(V - M) / 8.0))",
                "M + i32(round(f32(V - M) / scale))",
                "M + i32(clamp(f32(V - M) / scale, 0.0, 3.0))",
                "V + i32(scale)",
                "M + i32(3.0 * sin(f32(V - M)))",
                "M + i32(i64(V - M) * 3 / 2)",
            ],
            _ if depth == 0 => &["V"],
            _ => &[
                "V + D",
                "V - D",
                "M + D",
                "M + i32(f32(V - M) + clamp(F, -2.0, 2.0))",
                "clamp(V + I, M, M + 5)",
                "clamp(V + i32(F), M, M + 40)",
                "clamp(V + R, M, M + 40)",
                "clamp(2 * (V - M + R), 0, 40) + M",
            ],
        };
        let form = self.pick(forms);
        self.filled(form, |writer, hole| writer.part(hole, var, depth))
    }

    /// A coordinate within the inputs, where `var` is.
    fn inside(&mut self, var: &str, depth: u32) -> String {
        let forms: &[&str] = match self.rng.random_range(0..6) {
            0 => &[
                "select(V > M, V - 1, V)",
                "V - (V - M) % 2",
                "V - (V - M) / 2",
                "M + (V - M) * 3 % E",
                "M + (M + E - 1 - V)",
                "M + i32(f32(V - M) * 0.5)",
            ],
            2 => &[
                "M + i32(f32(V - M) * tame_share)",
                "M + i32(f32(V - M) / (2 - tame_share))",
                "M + (V - M) * tame_one",
                "M + (V - M) / tame_one",
                "M + (V - M) * (V - M + tame_one) / E",
            ],
            1 if depth > 0 => &["M + I % E", "clamp(M + S, M, M + E - 1)", "M + i32(min(U, u32(E - 1)))"],
            3 | 4 if self.is_rvar_zero => &["V + Z", "V - 2 * Z"],
            _ => &["V"],
        };
        let form = self.pick(forms);
        self.filled(form, |writer, hole| writer.part(hole, var, depth))
    }

    fn part(&mut self, hole: char, var: &str, depth: u32) -> String {
        let depth = depth.saturating_sub(1);
        match hole {
            'V' => var.into(),
            'M' => format!("a.{var}.min"),
            'E' => format!("a.{var}.extent"),
            'Z' => self.rvar.clone().unwrap_or("1".into()),
            'D' => format!("({})", self.data_index(depth)),
            'S' => format!("({})", self.small_index(depth)),
            'F' => self.value(Type::F32, depth),
            'I' => self.value(Type::I32, depth),
            'U' => self.value(Type::U32, depth),
            'B' => self.value(Type::U8, depth),
            'W' => self.value(Type::I16, depth),
            'C' => self.condition(depth),
            // The same in all lanes of a vector.
            'R' => format!("map_edge({})", self.args().replace(var, "1")),
            _ => format!("map_edge({})", self.args()),
        }
    }

    /// From 0 to 3 wherever it is defined, on tame data.
    fn small_index(&mut self, depth: u32) -> String {
        let forms: &[&str] = match self.may_stop && self.rng.random() {
            true => &["N", "3 - N", "i32(f32(N) * 0.75)", "i32(u8(N))"],
            false => &[
                "i32(max(0.0, min(3.0, F)))",
                "i32(clamp(F, 0.0, 3.0))",
                "i32(clamp(F / F, 0.0, 1.0) * 3.0)",
                "i32(F % 3.0)",
                "i32(1.4 * sin(F) + 1.5)",
                "i32(tanh(F) + 1.5)",
                "clamp(i32(F), 0, 3)",
                "i32(min(U, 3))",
                "clamp(i32(U), 0, 3)",
                "min(max(I, 0) + 1, 3)",
                "clamp(I * 1000, 0, 2) + 1",
                "I % 4",
                "I & 3",
                "i32(B) / 64",
                "min(i32(abs(I)) % 9, 3)",
                "select(C, 1, 3)",
                "i32(u8_sat(F)) >> 6",
                "clamp(i32(W) * 100000, 0, 3)",
            ],
        };
        let form = self.pick(forms);
        self.filled(form, |writer, hole| writer.part(hole, "x", depth + 1))
    }

    /// Small on tame data.
    fn data_index(&mut self, depth: u32) -> String {
        let forms: &[&str] = match self.rng.random_range(0..3) {
            0 if self.may_stop => &["N * 5", "N - 2", "i32(a_edge(P) * 2.0)", "i32(n_edge(P))"],
            1 => &[
                "i32(B)",
                "i32(B) / 8",
                "i32(i16_sat(n_edge(P)))",
                "clamp(I, -3, limit % 7)",
                "i32(round(clamp(F, -2.0, 2.0)))",
            ],
            _ => &["S"],
        };
        let form = self.pick(forms);
        self.filled(
            form,
            |writer, hole| if hole == 'P' { writer.args() } else { writer.part(hole, "x", depth + 1) },
        )
    }
}

/// A conversion that is defined for every value.
fn converted(value: &str, ty: Type) -> String {
    if ty.is_float() { format!("{ty}({value})") } else { format!("{ty}_sat({value})") }
}
