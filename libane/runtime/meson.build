# SPDX-License-Identifier: MIT
version_define = '-DANE_VERSION_TEXT="@0@"'.format(meson.project_version())
runtime_needs = [format_dep, emulator_dep, validator_dep, uapi_dep, dependency('libhwy')]

# Highway includes this file once for each instruction set, so it shares its unit with no other.
rows_lib = static_library('ane-rows', 'rows.cpp', dependencies: runtime_needs, pic: true,
                          gnu_symbol_visibility: 'inlineshidden')
runtime_lib = static_library('ane-runtime',
  files(
    'buffer.cpp',
    'discovery.cpp',
    'drm_device.cpp',
    'drm_storage.cpp',
    'emulator_device.cpp',
    'emulator_objects.cpp',
    'emulator_queue.cpp',
    'program.cpp',
    'program_file.cpp',
    'refusal.cpp',
    'request.cpp',
    'system.cpp',
    'tensor.cpp',
    'text.cpp',
  ),
  link_with: rows_lib,
  dependencies: runtime_needs,
  pic: true,
  gnu_symbol_visibility: 'inlineshidden',
)
runtime_dep = declare_dependency(link_with: runtime_lib, dependencies: runtime_needs)

public_inc = include_directories('../include')
compat_inc = include_directories('../compat')
libane = shared_library('ane',
  files(
    'api_buffer.cpp',
    'api_device.cpp',
    'api_program.cpp',
    'api_request.cpp',
    'api_status.cpp',
    '../compat/compat.cpp',
  ),
  cpp_args: version_define,
  include_directories: public_inc,
  dependencies: runtime_dep,
  gnu_symbol_visibility: 'inlineshidden',
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libane.map',
  link_depends: 'libane.map',
  version: '1.0.0',
  install: true,
)
libane_dep = declare_dependency(link_with: libane, include_directories: public_inc)

install_headers('../include/ane/runtime.h', '../include/ane/runtime.hpp', subdir: 'ane')
# Where programs for eiln's library look.
install_headers('../compat/ane.h', '../compat/ane_f16.h', subdir: 'libane')
install_symlink('libane_python.so', pointing_to: 'libane.so.1', install_dir: get_option('libdir'))
import('pkgconfig').generate(name: 'ane', description: 'Runs programs on the Apple Neural Engine',
                             libraries: ['-L${libdir}', '-lane'], subdirs: ['.', 'libane'])
