# Links cargo's ARCHIVE into one OBJECT that holds only what cushim_* reaches and defines no other
# global symbol. Its copy of Rust's standard library then can't clash with another library's.

execute_process(COMMAND "${READELF}" --syms --wide "${ARCHIVE}"
  OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "GLOBAL +DEFAULT +[0-9]+ cushim_[a-z0-9_]+" roots "${table}")
if(NOT roots)
  message(FATAL_ERROR "${ARCHIVE} defines no cushim_* symbol")
endif()
list(TRANSFORM roots REPLACE "^.* " "-Wl,--undefined=")

# Section groups are dissolved, or the final link would swap ours for another library's of the
# same name and leave our local references dangling.
execute_process(COMMAND "${CC}" -r -nostdlib -fuse-ld=bfd -fno-use-linker-plugin -w
  -Wl,--gc-sections,--force-group-allocation,--strip-debug ${roots} "${ARCHIVE}" -o "${OBJECT}.all"
  COMMAND_ERROR_IS_FATAL ANY)
# What only discarded code referred to is still listed as undefined, and no longer as weak, so it
# must go. Rust's own names stay, as local symbols, for profilers and backtraces.
execute_process(COMMAND "${OBJCOPY}" --wildcard "--keep-global-symbol=cushim_*"
  --strip-unneeded "--keep-symbol=_R*" "--keep-symbol=_ZN*"
  --remove-section=.llvmbc --remove-section=.llvmcmd "${OBJECT}.all" "${OBJECT}"
  COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE "${OBJECT}.all")
