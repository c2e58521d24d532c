cmake_minimum_required(VERSION 3.16)
project(workspace CXX)

find_package(trunnion 0.1 REQUIRED)

add_executable(workspace main.cpp folder.cpp)
target_compile_features(workspace PRIVATE cxx_std_17)
target_link_libraries(workspace PRIVATE trunnion::trunnion)
