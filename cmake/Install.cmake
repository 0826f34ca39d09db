include(GNUInstallDirs)

if(TARGET refcnn_command)
  install(TARGETS refcnn_command)
endif()
