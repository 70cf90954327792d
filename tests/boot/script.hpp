// Runs shell scripts that use Dunlin's programs.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <array>
#include <cstdio>

#include "base/format.hpp"
#include "os/text_file.hpp"

namespace dunlin {

struct Result {
  int status;
  std::string output;  // stdout and stderr

  std::vector<std::string> get_lines() const { return os::split_text(output, "\n"); }
};

// The script finds Dunlin's programs in PATH, and rank.c as $RANK.
inline Result run_script(const std::string& script) {
  const std::string command =
      format_text("PATH='{}':$PATH:'{}' RANK='{}'; export RANK; exec 2>&1 </dev/null; {}",
                  BIN_DIRECTORY, HYDRA_DIRECTORY, RANK_PROGRAM, script);
  FILE* shell = popen(command.c_str(), "r");
  std::string output;
  std::array<char, 4096> buffer;
  while (const std::size_t length = std::fread(buffer.data(), 1, buffer.size(), shell)) {
    output.append(buffer.data(), length);
  }
  const int status = pclose(shell);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), output};
}

inline void expect_script(const std::string& script, int status,
                          const testing::Matcher<std::string>& output) {
  const Result result = run_script(script);
  EXPECT_EQ(result.status, status) << script << "\n" << result.output;
  EXPECT_THAT(result.output, output) << script;
}

}  // namespace dunlin
