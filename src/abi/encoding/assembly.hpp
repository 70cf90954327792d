// Symbols that C++ cannot define, or would be slow to compile in their thousands.
#pragma once

// A weak alias, which a profiling library can replace.
#define DUNLIN_ALIAS(name, target) \
  asm(".weak " #name "\n.type " #name ", %function\n.set " #name ", " #target)

// An exported, zeroed object that only has an address and a size. The compiler sees no definition,
// so all code finds it through the global offset table, also where an executable has copied it.
#define DUNLIN_OBJECT(name, bytes)                                                              \
  asm(".pushsection .bss\n.balign 16\n.globl " #name "\n.type " #name ", %object\n.size " #name \
      ", " #bytes "\n" #name ": .zero " #bytes "\n.popsection")
