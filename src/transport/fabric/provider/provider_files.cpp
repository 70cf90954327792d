#include "transport/fabric/provider/provider_files.hpp"

#include <cstdlib>
#include <string>

#include "boot/job.hpp"
#include "os/text_file.hpp"

namespace dunlin::fabric {

// Ranks of one node use Dunlin's shared memory anyway. The names of efa's files have no fixed
// prefix.
void disable_provider_shared_memory() { setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 0); }

// The list may include files of the job's other ranks, which fail together with this one.
void register_provider_files() {
  for (const std::string& line :
       os::split_text(os::read_text_file("/proc/self/maps").value_or(""), "\n")) {
    for (const char* prefix : {"/dev/shm/psm3_shm.", "/dev/shm/psm2_shm.", "/dev/shm/opx.shm."}) {
      const std::size_t path_offset = line.find(prefix);
      if (path_offset != std::string::npos && !line.ends_with("(deleted)")) {
        boot::get_job().remove_on_failure(line.substr(path_offset));
      }
    }
  }
}

}  // namespace dunlin::fabric
