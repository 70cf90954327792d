# CPack reads this once for each kind of package. The .deb keeps out of /usr, where its files would
# collide with those of Debian's MPI packages.
if(CPACK_GENERATOR STREQUAL DEB)
  set(CPACK_PACKAGING_INSTALL_PREFIX /opt/dunlin)
endif()
