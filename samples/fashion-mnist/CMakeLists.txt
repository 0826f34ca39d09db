add_executable(sample_classify classify.cpp)
target_link_libraries(sample_classify PRIVATE refcnn::refcnn)
if(REFCNN_TESTS)
  add_test(NAME sample_classify COMMAND sample_classify model.pth model.json pictures/bag.png
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(sample_classify PROPERTIES PASS_REGULAR_EXPRESSION "^Bag")
endif()
