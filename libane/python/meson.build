# SPDX-License-Identifier: MIT
# Nothing is built: from the checkout, the package finds its libraries in the build tree.
package_python = import('python').find_installation(required: get_option('python'))
if meson.is_cross_build() or not package_python.found()
  subdir_done()
endif

package_python.install_sources(
  configure_file(input: 'libdir.txt.in', output: 'libdir.txt',
                 configuration: {'libdir': get_option('prefix') / get_option('libdir')}),
  files(
    'ane/__init__.py',
    'ane/_eiln.py',
    'ane/_locate.py',
    'ane/_memory.py',
    'ane/_native.py',
    'ane/_onnx.py',
    'ane/_program.py',
    'ane/_session.py',
    'ane/onnxruntime.py',
    'ane/py.typed',
  ),
  subdir: 'ane',
  pure: false,
)
