// A generator that leaves its schedule to an autoscheduler.
#include "Halide.h"

using namespace Halide;

class Box : public Generator<Box> {
public:
    Input<Buffer<uint8_t, 2>> photo{"photo"};
    Input<int> bias{"bias"};
    Output<Buffer<int, 2>> box{"box"};

    void generate() {
        Var x, y;
        RDom r(0, 5);
        Func rows;
        rows(x, y) = sum(cast<int>(photo(x + r, y)));
        box(x, y) = sum(rows(x, y + r)) + bias;
        photo.set_estimates({{0, 2000}, {0, 1000}});
        box.dim(0).set_estimate(0, 2000).dim(1).set_estimate(0, 1000);
    }
};

HALIDE_REGISTER_GENERATOR(Box, box)
