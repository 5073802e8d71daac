    auto parameter = [&](const std::string &name) {
        Parameter found;
        for (const auto &argument : Internal::infer_arguments(Internal::Stmt(), outputs)) {
            if (argument.arg.name == name) {
                found = argument.param;
            }
        }
        _halide_user_assert(found.defined()) << "this schedule needs an input or a parameter named '" << name << "'\n";
        return found;
    };
