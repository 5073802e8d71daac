//! Input past a limit is refused, in a process that has 2 GB and ten seconds of processor time.

use crate::faults::{assert_refused, limited};
use crate::folder::Folder;

const CAP: &str = "ulimit -d 2000000 -t 10";
const PLANE: &str = "input a: u8[x, y] estimate [64, 64]\n";

#[test]
fn a_pipeline_past_a_limit_is_refused() {
    for (text, cause) in [
        ("# ".repeat(5 << 20), "limit"),
        (format!("f(x) = {}x", "(".repeat(1 << 20)), "nested more than 200"),
        ("for i in 0..2000000000 {}".into(), "trips"),
        ("for i in 0..100000 { for j in 0..100000 {} }".into(), "steps"),
        ("def f(n) = f(n + 1)  g(x) = f(0)".into(), "deep"),
        ("def f(n) = if n > 60 { 1 } else { f(n + 1) + f(n + 1) }  g(x) = f(0)".into(), "steps"),
        ("for i in 0..20000 { f[i](x) = x }".into(), "stages"),
        ("output f(x, y) like [100000, 100000] = x".into(), "too large"),
    ] {
        assert_refused(&limited(&Folder::with(&text), CAP, "bench p.lw"), cause);
    }
    assert_refused(&limited(&Folder::with(""), CAP, "bench /dev/zero"), "limit of 256 MiB");
}

#[test]
fn a_schedule_past_a_limit_is_refused() {
    let stencils = "f[0] = repeat_edge(a)
        for i in 1..60 { f[i](x, y) = f[i - 1](2 * x, y) * f[i - 1](2 * x + 1, y) }
        output out(x, y) like a = f[59](x, y)";
    for (text, schedule, cause) in [
        ("output out(x, y) like a = a(x, y)", "out.vectorize(x, 2048)", "the limit is 1024"),
        ("output out(x, y) like a = a(x, y)", "out.unroll(x, 100000)", "the limit is 4096"),
        ("output out(x, y) like a = a(x, y)", "out.unroll(x, 4000).unroll(y, 4000)", "statements"),
        ("output out(x, y) like a = a(x, y)", "out.split(x, x, xi, 2000000000)", "factor"),
        (stencils, "", "compute_root"),
    ] {
        let folder = Folder::with(&format!("{PLANE}{text}"));
        folder.write("s", schedule);
        assert_refused(&limited(&folder, CAP, "bench p.lw --schedule s"), cause);
    }
}
