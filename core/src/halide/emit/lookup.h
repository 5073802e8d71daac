    // Finds Funcs by name, less the numbers that Halide adds: `sum$2` is a `sum`.
    std::map<std::string, std::map<std::vector<double>, Func>> funcs;
    std::vector<Internal::Function> outputs;
    for (const Func &output : pipeline.outputs()) {
        outputs.push_back(output.function());
    }
    for (const auto &[name, function] : Internal::build_environment(outputs)) {
        std::string stem;
        std::vector<double> numbers;
        for (size_t at = 0, end; at < name.size(); at = end) {
            end = std::min(name.find_first_not_of("0123456789", at), name.size());
            if (end == at) {
                stem += name[end++];
                continue;
            }
            numbers.push_back(std::stod(name.substr(at, end - at)));
            const std::string rest = name.substr(end, name.find('$', end) - end);
            if (at > 0 && name[at - 1] == '$') {
                stem.pop_back();
            } else if (!((stem == "f" || stem == "p" || stem == "lambda_") && (rest.empty() || rest == "_im"))) {
                stem += name.substr(at, end - at);
            }
        }
        funcs[Internal::replace_all(stem, "$", "_")].emplace(numbers, Func(function));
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
