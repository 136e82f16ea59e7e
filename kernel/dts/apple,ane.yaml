# SPDX-License-Identifier: (GPL-2.0-only OR MIT)
%YAML 1.2
---
$id: http://devicetree.org/schemas/npu/apple,ane.yaml#
$schema: http://devicetree.org/meta-schemas/core.yaml#

title: Apple Neural Engine

# The kernel's schema also wants "maintainers": whoever submits this adds it.

description:
  A fixed-function accelerator for neural networks. On the M1 family the host
  drives its task manager directly and no firmware is loaded. It reaches memory
  through three DARTs, which must hold the same page table. Its registers must
  be mapped non-posted, and touching them without power resets the machine.

properties:
  compatible:
    enum:
      - apple,t6000-ane
      - apple,t8103-ane

  reg:
    minItems: 1
    items:
      - description: Engine, task manager and task queues; 0x24000 bytes
      - description: Clock control
      - description: Dashboard of the power-management coprocessor

  reg-names:
    oneOf:
      - const: engine
      - items:
          - const: engine
          - const: dvfs
          - const: ptd

  interrupts:
    maxItems: 1

  interrupt-names:
    const: ane

  iommus:
    description: Stream 0 of each DART, in the order of their addresses
    minItems: 3
    maxItems: 3

  power-domains:
    description:
      On T8103, ane_set1 to ane_set5. On T600x, ane_sys_cpu and ane_set1 to
      ane_set4, then pms_sram if the clock windows are present.
    minItems: 5
    maxItems: 6

required:
  - compatible
  - reg
  - reg-names
  - iommus
  - power-domains

allOf:
  - if:
      properties:
        compatible:
          const: apple,t8103-ane
    then:
      properties:
        reg:
          maxItems: 1
        power-domains:
          maxItems: 5

additionalProperties: false

examples:
  - |
    soc {
        #address-cells = <2>;
        #size-cells = <2>;

        ane@26bc04000 {
            compatible = "apple,t8103-ane";
            reg = <0x2 0x6bc04000 0x0 0x24000>;
            reg-names = "engine";
            interrupts = <0 416 4>;
            interrupt-names = "ane";
            iommus = <&ane_dart0 0>, <&ane_dart1 0>, <&ane_dart2 0>;
            power-domains = <&ps_ane_set1>, <&ps_ane_set2>, <&ps_ane_set3>,
                            <&ps_ane_set4>, <&ps_ane_set5>;
        };
    };
