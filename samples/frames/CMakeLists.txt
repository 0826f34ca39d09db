add_executable(sample_boxes boxes.cpp)
target_link_libraries(sample_boxes PRIVATE refcnn::refcnn)
if(REFCNN_TESTS)
  add_test(NAME sample_boxes COMMAND sample_boxes bright-squares.json two-frames.rgb 16 8
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(sample_boxes PROPERTIES
                       PASS_REGULAR_EXPRESSION "0,0,1,0,0,8,8[\r\n]+1,0,1,8,0,16,8[\r\n]+$")
endif()
