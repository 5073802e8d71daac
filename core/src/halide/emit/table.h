    auto table = [](const char *name, std::vector<int> mins, std::vector<int> extents, auto values) {
        Buffer<typename decltype(values)::value_type> buffer(extents, name);
        std::copy(values.begin(), values.end(), buffer.data());
        buffer.set_min(mins);
        return buffer;
    };
