#include "calls.h"

using namespace Halide;

namespace loopwright {

Names::Names(const Pipeline &pipeline) {
    std::vector<Internal::Function> outputs;
    for (const Func &output : pipeline.outputs()) {
        outputs.push_back(output.function());
        buffers.emplace(output.name(), output.function().output_buffers()[0]);
    }
    for (const auto &[name, function] : Internal::build_environment(outputs)) {
        funcs.emplace(name, Func(function));
        for (size_t update = 0; update < function.updates().size(); update++) {
            rvars[name].push_back(Func(function).rvars(update));
        }
        const Internal::Call *copied = function.is_wrapper();
        if (copied && copied->param.defined() && Internal::starts_with(name, copied->name + "_im")) {
            funcs.emplace(copied->name, Func(function));
        }
    }
    std::vector<uint8_t> unused;
    std::map<std::string, Parameter> parameters;
    serialize_pipeline(pipeline, unused, parameters);
    for (const auto &argument : Internal::infer_arguments(Internal::Stmt(), outputs)) {
        if (argument.param.defined()) {
            parameters.emplace(argument.param.name(), argument.param);
            if (argument.param.is_buffer()) {
                buffers.emplace(argument.param.name(), argument.param);
            }
        }
    }
    // Those that only a requirement mentions are among these alone.
    for (const auto &[name, parameter] : parameters) {
        if (!parameter.is_buffer() && !parameter.type().is_handle()) {
            scalars.emplace(name, parameter);
        }
        // Loopwright has one set of names, so a Func that is called as a parameter is gets a number there.
        if (const auto func = funcs.find(name); func != funcs.end() && func->second.name() == name) {
            funcs.emplace(name + "$0", func->second);
        }
    }
}

Expr buffer_field(const Parameter &buffer, const std::string &field, int dim) {
    return Internal::Variable::make(Int(32), buffer.name() + "." + field + "." + std::to_string(dim), buffer);
}

namespace {

template<typename T>
const T &named(const std::map<std::string, T> &all, const json &name) {
    const auto found = all.find(name.get<std::string>());
    _halide_user_assert(found != all.end())
        << "the plug-in does not know " << name.dump() << "; is it as new as loopwright?\n";
    return found->second;
}

Expr expr(const json &data, const Names &names) {
    using Operator = std::function<Expr(Expr, Expr)>;
    static const std::map<std::string, Operator> operators = {
        {"+", std::plus<>()},        {"-", std::minus<>()},         {"*", std::multiplies<>()},
        {"/", std::divides<>()},     {"%", std::modulus<>()},       {"==", std::equal_to<>()},
        {"!=", std::not_equal_to<>()}, {"<", std::less<>()},        {"<=", std::less_equal<>()},
        {"&&", std::logical_and<>()}, {"||", std::logical_or<>()},  {"least", Internal::Min::make},
        {"greatest", Internal::Max::make}};
    if (data.is_number()) {
        return data.get<int>();
    }
    if (data[1].is_string()) {
        return buffer_field(named(names.buffers, data[1]), data[0], data[2]);
    }
    return named(operators, data[0])(expr(data[1], names), expr(data[2], names));
}

VarOrRVar variable(const json &data, const Names &names) {
    if (data.contains("var")) {
        return Var(data["var"].get<std::string>());
    }
    if (data.contains("rvar")) {
        return RVar(data["rvar"].get<std::string>());
    }
    if (data.contains("update")) {
        return named(names.rvars, data["func"]).at(data["update"]).at(data["dim"]);
    }
    return named(names.funcs, data["func"]).args().at(data["dim"]);
}

// One call, with its arguments in the types that Halide wants.
struct Call {
    const json &args;
    const Names &names;
    Func func;
    Stage stage;
    // What it returns, if that is a new Func.
    Func made{};

    VarOrRVar var(size_t at) const { return variable(args[at], names); }
    Expr value(size_t at) const { return expr(args[at], names); }
    LoopLevel level() const { return {named(names.funcs, args[0][0]), variable(args[0][1], names)}; }

    TailStrategy tail(size_t at) const {
        static const std::map<std::string, TailStrategy> tails = {{"TailStrategy::GuardWithIf", TailStrategy::GuardWithIf},
                                                                  {"TailStrategy::RoundUp", TailStrategy::RoundUp},
                                                                  {"TailStrategy::ShiftInwards", TailStrategy::ShiftInwards}};
        return at < args.size() ? named(tails, args[at]) : TailStrategy::Auto;
    }

    void reorder() {
        std::vector<VarOrRVar> order;
        for (size_t at = 0; at < args.size(); at++) order.push_back(var(at));
        stage.reorder(order);
    }

    void reorder_storage() {
        std::vector<Var> order;
        for (size_t at = 0; at < args.size(); at++) order.push_back(var(at).var);
        func.reorder_storage(order);
    }

    std::vector<Func> consumers() const {
        std::vector<Func> all;
        for (const json &name : !args.empty() && args[0].is_array() ? args[0] : args) all.push_back(named(names.funcs, name));
        return all;
    }

    void rfactor() {
        std::vector<std::pair<RVar, Var>> preserved;
        for (const json &pair : args.size() == 1 ? args[0] : json::array({args})) {
            preserved.emplace_back(variable(pair[0], names).rvar, variable(pair[1], names).var);
        }
        made = stage.rfactor(preserved);
    }
};

#define METHOD(name, ...) {#name, [](Call &c) { __VA_ARGS__; }}
#define MARK(name) METHOD(name, c.args.size() > 1 ? c.stage.name(c.var(0), c.value(1), c.tail(2)) : c.stage.name(c.var(0)))

const std::map<std::string, void (*)(Call &)> METHODS = {
    METHOD(split, c.stage.split(c.var(0), c.var(1), c.var(2), c.value(3), c.tail(4))),
    METHOD(fuse, c.stage.fuse(c.var(0), c.var(1), c.var(2))),
    METHOD(reorder, c.reorder()),
    MARK(vectorize),
    MARK(unroll),
    MARK(parallel),
    METHOD(atomic, c.stage.atomic(!c.args.empty())),
    METHOD(unscheduled, if (!c.stage.get_schedule().touched()) c.stage.unscheduled()),
    METHOD(compute_inline, c.func.compute_inline()),
    METHOD(compute_root, c.func.compute_root()),
    METHOD(compute_at, c.func.compute_at(c.level())),
    METHOD(store_root, c.func.store_root()),
    METHOD(store_at, c.func.store_at(c.level())),
    METHOD(hoist_storage_root, c.func.hoist_storage_root()),
    METHOD(hoist_storage, c.func.hoist_storage(c.level())),
    METHOD(reorder_storage, c.reorder_storage()),
    METHOD(align_bounds, c.func.align_bounds(c.var(0).var, c.value(1), c.value(2))),
    METHOD(in, c.made = c.args.empty() ? c.func.in() : c.func.in(c.consumers())),
    METHOD(clone_in, c.made = c.func.clone_in(c.consumers())),
    METHOD(rfactor, c.rfactor()),
};

}  // namespace

void apply(const json &data, Names &names) {
    Func func = named(names.funcs, data.at("func"));
    const int index = data.at("stage");
    // `Stage(func)` would refuse an extern stage.
    const Stage pure(func.function(), func.function().definition(), 0);
    Call call{data.at("args"), names, func, index == 0 ? pure : func.update(index - 1)};
    for (const json &condition : data.at("conditions")) {
        call.stage = call.stage.specialize(expr(condition, names));
    }
    if (!data.at("method").is_null()) {
        named(METHODS, data["method"])(call);
    }
    if (call.made.defined()) {
        names.funcs.insert_or_assign(data.at("makes").get<std::string>(), call.made);
    }
}

}  // namespace loopwright
