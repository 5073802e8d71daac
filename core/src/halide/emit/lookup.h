    // Finds Funcs by name, less the numbers that Halide adds: `sum$2` is a `sum`.
    std::map<std::string, std::map<std::vector<double>, Func>> funcs;
    std::vector<Internal::Function> outputs;
    for (const Func &output : pipeline.outputs()) {
        outputs.push_back(output.function());
    }
    const std::regex number("[0-9]+"), suffix("\\$[0-9]+"), made_up("^(f|p|lambda_)[0-9]+(_im)?$");
    for (const auto &[name, function] : Internal::build_environment(outputs)) {
        const std::string plain = Internal::replace_all(std::regex_replace(name, suffix, ""), "$", "_");
        std::vector<double> numbers;
        for (std::sregex_iterator at(name.begin(), name.end(), number), end; at != end; ++at) {
            numbers.push_back(std::stod(at->str()));
        }
        funcs[std::regex_replace(plain, made_up, "$1$2")].emplace(numbers, Func(function));
    }
    // One of several, counted in the order of their making, among those that `caller` calls.
    auto find = [&](const std::string &stem, size_t index = 0, size_t of = 1, const Func *caller = nullptr) {
        std::vector<Func> found;
        for (const auto &[numbers, func] : funcs[stem]) {
            if (funcs[stem].size() <= of || !caller ||
                (func.name() != caller->name() && Internal::find_direct_calls(caller->function()).count(func.name()))) {
                found.push_back(func);
            }
        }
        _halide_user_assert(found.size() == of)
            << "this schedule needs " << of << " Func(s) named '" << stem << "', but finds " << found.size() << "\n";
        return found[index];
    };
