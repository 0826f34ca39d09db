add_executable(test_fuzz replay_test.cpp targets.cpp)
target_link_libraries(test_fuzz PRIVATE refcnn_test_support)
add_test(NAME fuzz COMMAND test_fuzz)

# scripts/fuzz configures this. It links only the parsers, to spare building the back ends again.
if(REFCNN_SANITIZE MATCHES fuzzer-no-link)
  get_property(fetched GLOBAL PROPERTY REFCNN_FETCHED_OBJECTS)
  add_executable(refcnn_fuzzer fuzzer.cpp targets.cpp ${fetched})
  target_link_libraries(refcnn_fuzzer PRIVATE refcnn_core refcnn_image refcnn_graph
                        refcnn_reference refcnn_loaders refcnn_models)
  target_link_options(refcnn_fuzzer PRIVATE -fsanitize=fuzzer)
endif()
