// Publishing the names of ports, with whichever name service the job has (boot/names.hpp).
#pragma once

#include <string>
#include <string_view>

namespace dunlin::spawn {

void publish_name(std::string_view service, std::string_view port);
void unpublish_name(std::string_view service);
std::string lookup_name(std::string_view service);

}  // namespace dunlin::spawn
