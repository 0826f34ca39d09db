add_executable(sample_classify_c classify.c)
target_link_libraries(sample_classify_c PRIVATE refcnn::refcnn)
if(REFCNN_TESTS)
  add_test(NAME sample_classify_c COMMAND sample_classify_c model.pth model.json pictures/bag.png
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/samples/fashion-mnist)
  set_tests_properties(sample_classify_c PROPERTIES PASS_REGULAR_EXPRESSION "^Bag")
endif()
