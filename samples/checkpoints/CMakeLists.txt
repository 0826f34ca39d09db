foreach(sample list_layers save_layers as_doubles mean_as_eigen from_memory)
  add_executable(${sample} ${sample}.cpp)
  target_link_libraries(${sample} PRIVATE refcnn::refcnn)
endforeach()

add_executable(read_checkpoint EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/read_checkpoint.cpp)
target_link_libraries(read_checkpoint PRIVATE refcnn::refcnn)
