// A generator that leaves its schedule to an autoscheduler, and has what only C++ can write.
#include "Halide.h"

using namespace Halide;

HalideExtern_1(int, twice, int);

class Box : public Generator<Box> {
public:
    Input<Buffer<uint8_t, 2>> photo{"photo"};
    Input<int> bias{"bias", 0, 5, 9};
    Input<void *> context{"context"};
    Output<Buffer<int, 2>> box{"box"};

    void generate() {
        Var x, y;
        RDom r(0, 5);
        Func rows, negated, swapped;
        rows(x, y) = sum(cast<int>(photo(x + r, y)));
        negated.define_extern("negate", {rows, Expr(context)}, Int(32), 2);
        swapped(x) = x;
        swapped(scatter(0, 1)) = gather(swapped(1), swapped(0));
        box(x, y) = sum(negated(x, y + r)) + twice(bias) + swapped(x % 2);
        photo.set_estimates({{0, 2004}, {0, 1004}});
        box.dim(0).set_estimate(0, 2000).dim(1).set_estimate(0, 1000);
    }
};

HALIDE_REGISTER_GENERATOR(Box, box)
