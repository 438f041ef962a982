if(NOT CKPT_WITH_NPZ)
  target_sources(ckpt_format PRIVATE absent.c)
  return()
endif()

target_sources(ckpt_format PRIVATE archive.c deflated.c export.c keras.c npz.c source.c)
ckpt_use(ckpt_format CKPT_LIBZIP CKPT_ZLIB)
