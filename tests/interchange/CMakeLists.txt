# Checks of our files and commands against other people's packages.

add_executable(stack-replicas stack_replicas.c)
target_link_libraries(stack-replicas PRIVATE ckpt)
set_target_properties(stack-replicas PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
ckpt_pytest(interchange.h5py_reads_checkpoints tools test_h5py_reads_checkpoints.py)
ckpt_pytest(interchange.reports_agree_with_numpy tools test_reports_agree_with_numpy.py)
foreach(subject samples numpy hdf5 exports)
  ckpt_pytest(interchange.foreign_${subject} tools test_foreign_${subject}.py)
endforeach()
ckpt_pytest(interchange.format_specification format test_format_specification.py)
