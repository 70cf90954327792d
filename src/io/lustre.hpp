// Lustre's layout interface, as lustre_user.h of release 2.18 defines it. It needs no liblustreapi.
#pragma once

#include <array>
#include <span>
#include <string>

#include "io/striping.hpp"

namespace dunlin::io::lustre {

constexpr long super_magic = 0x0BD00BD0;  // LL_SUPER_MAGIC

// A `lov_user_md_v1` without objects.
using LayoutRequest = std::array<std::byte, 32>;

// Replaces a stripe size that Lustre does not support by 0, and limits the count to its maximum.
Striping normalize_striping(Striping requested);
// `striping` must be normalized.
LayoutRequest encode_layout(Striping striping);
// Decodes the extended attribute `lustre.lov`. For a composite layout, the result describes the
// component that starts last. It is empty for a malformed or unstriped layout.
Striping decode_layout(std::span<const std::byte> attribute);

// Creates the file `path` on Lustre, and returns its descriptor. The file has the default layout if
// Lustre rejects `striping`. Returns -1 and sets errno as open(2) with O_CREAT and O_EXCL does.
int create_file(const std::string& path, int flags, int permissions, Striping striping);
Striping query_striping(int fd);

}  // namespace dunlin::io::lustre
