# SPDX-License-Identifier: MIT
project(
  'ane', 'c', 'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  # A unity build parses the standard headers once for every ten sources.
  default_options: ['c_std=gnu11', 'cpp_std=c++20', 'warning_level=2', 'buildtype=release',
                    'optimization=2', 'unity=on', 'unity_size=10'],
)

cpp = meson.get_compiler('cpp')
is_gcc = cpp.get_id() == 'gcc'
# Another compiler may have new warnings, which should not stop a user's build.
is_tested_compiler = is_gcc and cpp.version().startswith('12.') and not meson.is_cross_build()
fatal_warnings = get_option('fatal_warnings')
if fatal_warnings.enabled() or (fatal_warnings.auto() and is_tested_compiler)
  add_project_arguments('-Werror', language: ['c', 'cpp'])
endif
if is_gcc
  # The same code in a fifth less time: GCC collects no garbage below 1 GiB.
  add_project_arguments('--param=ggc-min-heapsize=1048576', language: 'cpp')
endif

# A unity build includes sources by their full path, which would keep ccache from serving a clone.
add_project_arguments('-fmacro-prefix-map=@0@/='.format(meson.project_source_root()),
                      language: ['c', 'cpp'])

fmt_dep = dependency('fmt')
threads_dep = dependency('threads')
drm_dep = dependency('libdrm')

# Private headers are included by their path from here: "libane/isa/task.hpp".
root_inc = include_directories('.')
uapi_dep = declare_dependency(include_directories: 'uapi', dependencies: drm_dep)

subdir('kernel')
subdir('libane')
subdir('backends')
subdir('tools')
subdir('examples')
subdir('packaging')
subdir('vm')
subdir('tests')
subdir('bench')
