# Defines Loopwright::Loopwright, for add_halide_library(... AUTOSCHEDULER Loopwright::Loopwright).
if (NOT TARGET Loopwright::Loopwright)
    add_library(Loopwright::Loopwright MODULE IMPORTED)
    set_target_properties(Loopwright::Loopwright PROPERTIES
                          IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/../../libautoschedule_loopwright.so")
endif ()
