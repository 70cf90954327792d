dunlin_unit_test(base_test config_test.cpp object_test.cpp pool_test.cpp range_test.cpp
  settings_test.cpp)
