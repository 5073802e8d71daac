cmake_minimum_required(VERSION 3.28)
project(box CXX C)
find_package(Halide REQUIRED)
find_package(Loopwright REQUIRED)

add_halide_generator(generator SOURCES generator.cpp)
add_halide_library(box FROM generator AUTOSCHEDULER Loopwright::Loopwright PARAMS autoscheduler.parallelism=4
                   SCHEDULE schedule STMT statement)
add_executable(main main.cpp)
target_link_libraries(main box)
