// Some providers make files in /dev/shm, and remove them only when their endpoint closes.
#pragma once

namespace dunlin::fabric {

// Turns off the shared memory of providers that work without it. Call it before they load.
void disable_provider_shared_memory();

// Has the job remove such files of this process if it fails. Call it after opening an endpoint.
void register_provider_files();

}  // namespace dunlin::fabric
