use super::*;
use crate::lang;

#[track_caller]
fn assert_same(builder: Builder, source: &str) {
    let (built, parsed) = (builder.build().unwrap(), lang::parse(source).unwrap().pipeline);
    assert_eq!(lang::print(&built), lang::print(&parsed));
    assert_eq!(built, parsed);
}

#[test]
fn unsharp_is_the_same_as_in_the_language() {
    let [x, y, c, k] = ["x", "y", "c", "k"].map(Var::new);
    let mut b = Builder::new();
    let photo = b.input("photo", Type::U8, &[x, y, c], &[2560, 1536, 3]);
    b.pin(photo, 2, 3);
    let amount = b.param("amount", Type::F32, Some(1.5.into()));
    let edge = b.extend("edge", photo, Boundary::RepeatEdge, &[(x, photo.dim(0)), (y, photo.dim(1))]);
    let weight = b.define("weight", &[k], Expr::function("exp", -(k * k).cast(Type::F32) / 4.5) / 3.6944);
    let channel = |c: i32| edge.at((x, y, c)).cast(Type::F32);
    let gray = b.define("gray", &[x, y], 0.3 * channel(0) + 0.59 * channel(1) + 0.11 * channel(2));
    let taps = Domain::new().over(k, -3..=3);
    let rows = b.define("rows", &[x, y], taps.sum(weight.at(k) * gray.at((x, y + k))));
    let soft = b.define("soft", &[x, y], taps.sum(weight.at(k) * rows.at((x + k, y))));
    let value = photo.at([x, y, c]).cast(Type::F32) + amount * (gray.at([x, y]) - soft.at([x, y]));
    let sharp = b.define("sharp", &[x, y, c], value.saturating_cast(Type::U8));
    b.output(sharp, (photo.dim(0).extent(), photo.dim(1).extent(), 3), &[]);
    assert_same(b, include_str!("../../../../datasets/pipelines/unsharp.lw"));
}

#[test]
fn updates_tuples_and_tables_are_the_same_as_in_the_language() {
    let [x, r] = ["x", "r"].map(Var::new);
    let mut b = Builder::new();
    let data = b.input("data", Type::I8, &[x], &[]);
    let limit = b.param("limit", Type::I8, None);
    let taps = b.table("taps", Type::I16, &[-1..2, 0..1], [1, -2, 1]);
    let padded = b.extend("padded", data, Boundary::ConstantExterior(7.into()), &[]);
    let counts = b.define("counts", &[x], (0, 1.0));
    let bin = counts.at(padded.at(r) & 3);
    let over = Domain::new().over(r, data.dim(0)).filter(!data.at(r).gt(&limit));
    b.update(counts, padded.at(r) & 3, (bin.get(0) + taps.at((-1, 0)), bin.get(1).max(r)), over);
    let best = b.define("best", &[], Domain::new().over(r, 0..4).argmax(counts.at(r).get(0)));
    b.output(best, (), &[]);
    b.require(limit.differs(0), "no limit");
    let source = r#"
        input data: i8[x]
        param limit: i8
        table taps: i16[-1..2, 1] = [1, -2, 1]
        padded = constant_exterior(data, 7)
        counts(x) = (0, 1.0)
        counts(padded(r) & 3) = let bin = counts(padded(r) & 3) in (bin.0 + taps(-1, 0), max(bin.1, r))
            over r in data.x where !(data(r) > limit)
        output best() = argmax(r in 0..4, counts(r).0)
        require limit != 0, "no limit""#;
    assert_same(b, source);
}

#[test]
fn each_fault_is_reported_once() {
    let x = Var::new("x");
    let mut b = Builder::new();
    let data = b.input("data", Type::U8, &[x], &[]);
    let first = b.define("first", &[x], data.at(x) + 300);
    let second = b.define("second", &[x], first.at(x));
    b.define("third", &[x], data.at((x, x)));
    b.define("fourth", &[x], Expr::function("sqr", x));
    b.define("fifth", &[x], Expr::function("lerp", x));
    b.output(second, (), &[]);
    let report = b.build().unwrap_err().to_string();
    let expected = [
        "in `first`: 300 does not fit in u8",
        "in `third`: `data` takes 1 coordinate, not 2",
        "in `fourth`: there is no function `sqr`",
        "in `fifth`: `lerp` takes 3 arguments, not 1",
    ];
    assert_eq!(report.lines().filter(|line| !line.starts_with(' ')).collect_vec(), expected);
}

#[test]
fn deep_and_shared_expressions_take_linear_time() {
    let x = Var::new("x");
    let mut b = Builder::new();
    let f = b.define("f", &[x], (0..20_000).fold(Expr::from(x), |e, _| &e ^ &e));
    b.output(f, 8, &[]);
    assert_eq!(b.build().unwrap().funcs[0].stages[0].values[0].depth(), 20_001);
}

#[test]
fn types_have_their_names() {
    use Type::*;
    for ty in [Bool, U8, U16, U32, U64, I8, I16, I32, I64, F32, F64] {
        assert_eq!(ty.to_ir().to_string(), format!("{ty:?}").to_lowercase());
    }
}
