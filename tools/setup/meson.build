# SPDX-License-Identifier: MIT
setup_dtc = find_program('dtc', required: get_option('system'))
if not setup_dtc.found()
  subdir_done()
endif

setup_overlays = []
foreach soc : ['t6000', 't6002', 't6020', 't6021', 't8103', 't8112']
  setup_overlays += files('../../kernel/dts' / soc + '-ane.dtso')
endforeach
setup_inputs = files('../../kernel/dts/t600x-ane.dtsi', '../../kernel/dts/t602x-ane.dtsi')
foreach name : ['__init__', 'fdt', 'files', 'm1n1', 'machine', 'main', 'overlay', 'plans', 'trees']
  setup_inputs += files('ane_setup' / name + '.py')
endforeach

setup_program = custom_target('ane-setup', output: 'ane-setup', input: setup_overlays,
                              command: [find_program('bundle'), '@OUTPUT@', '@INPUT@'],
                              depend_files: setup_inputs, install: true,
                              install_dir: get_option('libexecdir') / 'ane',
                              install_mode: 'rwxr-xr-x')
