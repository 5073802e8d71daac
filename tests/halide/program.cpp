// Uses the headers that test_emit.py emits, in the folder that it runs this in.
#include <fstream>

#include "Halide.h"

#include "cases.h"
namespace example {
#include "example.h"
}
namespace box {
#include "box.h"
}

using namespace Halide;

// The pipeline that box.h was written for, with one more `sum` before the others.
Pipeline box_filter() {
    Buffer<int> values(40, 30);
    values.for_each_element([&](int x, int y) { values(x, y) = (x * x + 7 * y) % 101; });
    Var x("x"), y("y");
    RDom r(0, 3);
    Func edge = BoundaryConditions::repeat_edge(values), extra("extra"), rows("rows"), out("out");
    extra(x, y) = sum(edge(x, y) * r);
    rows(x, y) = sum(extra(x + r, y));
    Expr below = sum(rows(x, y + r));
    out(x, y) = below - sum(rows(x, y - r) * 2);
    return out;
}

bool box_schedule_keeps_the_result() {
    Pipeline scheduled = box_filter();
    box::apply_schedule(scheduled);
    Buffer<int> got = scheduled.realize({40, 30}), want = box_filter().realize({40, 30});
    return std::equal(got.begin(), got.end(), want.begin());
}

void run_example() {
    example::DefinedPipeline defined = example::define_pipeline();
    example::apply_schedule(defined.pipeline);
    Buffer<uint8_t> photo(37, 21);
    std::ifstream("photo.raw").read(reinterpret_cast<char *>(photo.data()), photo.size_in_bytes());
    defined.inputs.at("photo").set(photo);
    Buffer<int> out = defined.pipeline.realize({37, 21});
    std::ofstream("out.raw").write(reinterpret_cast<char *>(out.data()), out.size_in_bytes());
}

int main() {
#define CASE(name)                                           \
    {                                                        \
        Pipeline pipeline = name::define_pipeline().pipeline; \
        name::apply_schedule(pipeline);                      \
        serialize_pipeline(pipeline, #name ".hlpipe");       \
    }
    CASES
    run_example();
    return box_schedule_keeps_the_result() ? 0 : 1;
}
