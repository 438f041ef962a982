# Programs that show the library in use. The tests run them.

# All of the training job but its main().
file(GLOB sources CONFIGURE_DEPENDS training/*.c)
add_library(example_training STATIC ${sources})
target_link_libraries(example_training PUBLIC ckpt m)

add_executable(train-example train.c)
target_link_libraries(train-example PRIVATE example_training)

if(TARGET ckpt_mpi)
  add_executable(train-example-mpi train_mpi.c)
  target_link_libraries(train-example-mpi PRIVATE example_training ckpt_mpi)
endif()
