# SPDX-License-Identifier: MIT
version_define = '-DANE_VERSION_TEXT="@0@"'.format(meson.project_version())
runtime_needs = [format_dep, emulator_dep, validator_dep, uapi_dep, dependency('libhwy')]

runtime_lib = static_library('ane-runtime',
  files(
    'buffer.cpp',
    'discovery.cpp',
    'drm_device.cpp',
    'drm_storage.cpp',
    'emulator_device.cpp',
    'emulator_objects.cpp',
    'emulator_queue.cpp',
    'half_rows.cpp',
    'program.cpp',
    'program_file.cpp',
    'refusal.cpp',
    'request.cpp',
    'system.cpp',
    'tensor.cpp',
    'text.cpp',
  ),
  dependencies: runtime_needs,
  pic: true,
  gnu_symbol_visibility: 'inlineshidden',
)
runtime_dep = declare_dependency(link_with: runtime_lib, dependencies: runtime_needs)
