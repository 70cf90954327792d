dunlin_unit_test(plan_test plan_test.cpp)
dunlin_unit_test(mapping_test mapping_test.cpp)
