option(CKPT_WITH_NPZ "Read and write .npz archives and read .keras ones, with libzip" ON)

if(NOT CKPT_WITH_NPZ)
  target_sources(ckpt_format PRIVATE absent.c)
  return()
endif()

pkg_check_modules(CKPT_LIBZIP libzip>=1.5)
pkg_check_modules(CKPT_ZLIB zlib>=1.2.9)
if(NOT CKPT_LIBZIP_FOUND OR NOT CKPT_ZLIB_FOUND)
  message(FATAL_ERROR ".npz needs libzip and zlib (on Debian, libzip-dev and zlib1g-dev). "
    "Install them, or pass -DCKPT_WITH_NPZ=OFF.")
endif()

target_sources(ckpt_format PRIVATE archive.c deflated.c export.c source.c)
ckpt_use(ckpt_format CKPT_LIBZIP CKPT_ZLIB)
