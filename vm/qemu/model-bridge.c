/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Hands one physical address window, some GIC SPIs and guest RAM to a device
 * model in a shared library:
 *
 *   -device model-bridge,lib=PATH[,args=TEXT][,base=N][,size=N][,spi=N]
 *
 * The device sits on no bus and wires itself up, so the board needs no patch.
 */
#include "qemu/osdep.h"
#include <dlfcn.h>
#include "cpu.h"
#include "exec/address-spaces.h"
#include "exec/exec-all.h"
#include "hw/intc/arm_gicv3_common.h"
#include "hw/irq.h"
#include "hw/qdev-properties.h"
#include "qapi/error.h"
#include "qemu/module.h"
#include "qemu/timer.h"
#include "qemu/units.h"
#include "sysemu/cpu-timers.h"
#include "sysemu/runstate.h"
#include "target/arm/internals.h"
#include "model-bridge.h"

#define TYPE_MODEL_BRIDGE "model-bridge"
OBJECT_DECLARE_SIMPLE_TYPE(ModelBridge, MODEL_BRIDGE)

struct ModelBridge {
    DeviceState parent_obj;

    char *lib;
    char *args;
    uint64_t base;
    uint64_t size;
    uint32_t spi;

    MemoryRegion window;
    qemu_irq irq[MODEL_BRIDGE_NUM_IRQS];
    QEMUTimer *timer;
    CPUState *accessor; /* set for the length of an access */
    struct model_bridge_host host;
    struct model_bridge_model model;
};

static void *host_ram(void *ctx, uint64_t phys, uint64_t size)
{
    MemoryRegionSection sec = memory_region_find(get_system_memory(), phys,
                                                 size);
    uint8_t *ptr = NULL;

    if (!sec.mr) {
        return NULL;
    }
    if (memory_region_is_ram(sec.mr) && int128_get64(sec.size) == size) {
        ptr = memory_region_get_ram_ptr(sec.mr);
        ptr += sec.offset_within_region;
    }
    memory_region_unref(sec.mr);
    return ptr;
}

static void host_set_irq(void *ctx, unsigned line, bool level)
{
    ModelBridge *s = ctx;

    assert(line < MODEL_BRIDGE_NUM_IRQS);
    qemu_set_irq(s->irq[line], level);
}

static uint64_t host_now_ns(void *ctx)
{
    return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
}

static void host_arm_timer(void *ctx, uint64_t deadline_ns)
{
    ModelBridge *s = ctx;

    timer_mod(s->timer, deadline_ns);
}

static void host_hold_time(void *ctx, bool hold)
{
    if (!runstate_is_running()) {
        return; /* a debugger holds it already */
    }
    if (hold) {
        cpu_disable_ticks();
    } else {
        cpu_enable_ticks();
    }
}

static uint64_t host_instructions(void *ctx)
{
    return icount_enabled() ? icount_get_raw() : 0;
}

/* The CPU's own pc is that of the translated block, not of the access. */
static bool access_pc(ModelBridge *s, uint64_t *pc)
{
    uint64_t data[TARGET_INSN_START_WORDS];

    if (!s->accessor ||
        !cpu_unwind_state_data(s->accessor, s->accessor->mem_io_pc, data)) {
        return false;
    }
    *pc = data[0];
    if (TARGET_TB_PCREL) {
        *pc |= ARM_CPU(s->accessor)->env.pc & TARGET_PAGE_MASK;
    }
    return true;
}

static bool read_virtual(ModelBridge *s, uint64_t address, void *to, int size)
{
    MemTxAttrs attrs;
    hwaddr page = cpu_get_phys_page_attrs_debug(s->accessor,
                                                address & TARGET_PAGE_MASK,
                                                &attrs);
    void *from;

    if (page == -1) {
        return false;
    }
    /* Only RAM: a wild frame pointer must not re-enter the model. */
    from = host_ram(s, page + (address & ~TARGET_PAGE_MASK), size);
    if (from) {
        memcpy(to, from, size);
    }
    return from;
}

static unsigned host_backtrace(void *ctx, uint64_t *pcs, unsigned max)
{
    ModelBridge *s = ctx;
    uint64_t record[2];
    unsigned count = 1;

    if (!max || !access_pc(s, &pcs[0])) {
        return 0;
    }
    record[0] = ARM_CPU(s->accessor)->env.xregs[29];
    record[1] = ARM_CPU(s->accessor)->env.xregs[30];
    /* In a leaf function only the link register names the caller. */
    for (unsigned depth = 0; depth < max && count < max; depth++) {
        if (record[1] != pcs[count - 1]) {
            pcs[count++] = record[1];
        }
        if (record[0] % 8 || !read_virtual(s, record[0], record, 16)) {
            break;
        }
    }
    return count;
}

/*
 * QEMU does not hand a device the memory type of an access. So decode the
 * load or store for its virtual address, and walk the guest's tables again.
 */
static bool host_posted(void *ctx, uint64_t phys)
{
    ModelBridge *s = ctx;
    GetPhysAddrResult result = {};
    ARMMMUFaultInfo fault = {};
    uint64_t pc, address;
    CPUARMState *env;
    uint32_t insn;

    if (!access_pc(s, &pc) || !read_virtual(s, pc, &insn, sizeof(insn))) {
        return false;
    }
    env = &ARM_CPU(s->accessor)->env;
    address = env->xregs[extract32(insn, 5, 5)];
    if ((insn & 0x3f000000) == 0x39000000) {        /* scaled offset */
        address += extract32(insn, 10, 12) << extract32(insn, 30, 2);
    } else if ((insn & 0x3f200c00) == 0x38000000) { /* unscaled offset */
        address += sextract32(insn, 12, 9);
    }
    if (get_phys_addr(env, address, MMU_DATA_LOAD, arm_mmu_idx(env), &result,
                      &fault) ||
        (result.f.phys_addr ^ phys) & TARGET_PAGE_MASK) {
        return false;
    }
    return result.cacheattrs.attrs != 0; /* 0 is Device-nGnRnE */
}

static void host_power_off(void *ctx)
{
    qemu_system_shutdown_request(SHUTDOWN_CAUSE_GUEST_PANIC);
}

static void bridge_timer(void *opaque)
{
    ModelBridge *s = opaque;

    s->model.timer(s->model.ctx);
}

static MemTxResult bridge_read(void *opaque, hwaddr offset, uint64_t *value,
                               unsigned size, MemTxAttrs attrs)
{
    ModelBridge *s = opaque;
    bool ok;

    *value = 0;
    if (!current_cpu) {
        return MEMTX_ERROR; /* a debugger's peek must not have side effects */
    }
    s->accessor = current_cpu;
    ok = s->model.read(s->model.ctx, s->base + offset, size, value);
    s->accessor = NULL;
    return ok ? MEMTX_OK : MEMTX_ERROR;
}

static MemTxResult bridge_write(void *opaque, hwaddr offset, uint64_t value,
                                unsigned size, MemTxAttrs attrs)
{
    ModelBridge *s = opaque;
    bool ok;

    if (!current_cpu) {
        return MEMTX_ERROR;
    }
    s->accessor = current_cpu;
    ok = s->model.write(s->model.ctx, s->base + offset, size, value);
    s->accessor = NULL;
    return ok ? MEMTX_OK : MEMTX_ERROR;
}

static const MemoryRegionOps bridge_ops = {
    .read_with_attrs = bridge_read,
    .write_with_attrs = bridge_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = { .min_access_size = 1, .max_access_size = 8 },
    .impl = { .min_access_size = 1, .max_access_size = 8 },
};

static void bridge_realize(DeviceState *dev, Error **errp)
{
    ModelBridge *s = MODEL_BRIDGE(dev);
    Object *gic = object_resolve_path_type("", TYPE_ARM_GICV3_COMMON, NULL);
    typeof(model_bridge_create) *create;
    void *lib;

    if (!gic || !s->lib) {
        error_setg(errp, "needs lib=PATH and a machine with gic-version=3");
        return;
    }
    lib = dlopen(s->lib, RTLD_NOW | RTLD_LOCAL);
    create = lib ? dlsym(lib, "model_bridge_create") : NULL;
    if (!create) {
        error_setg(errp, "%s", dlerror());
        return;
    }

    for (unsigned i = 0; i < MODEL_BRIDGE_NUM_IRQS; i++) {
        s->irq[i] = qdev_get_gpio_in(DEVICE(gic), s->spi + i);
    }
    s->timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, bridge_timer, s);
    s->host = (struct model_bridge_host) {
        .abi = MODEL_BRIDGE_ABI,
        .ctx = s,
        .ram = host_ram,
        .set_irq = host_set_irq,
        .now_ns = host_now_ns,
        .arm_timer = host_arm_timer,
        .hold_time = host_hold_time,
        .instructions = host_instructions,
        .backtrace = host_backtrace,
        .posted = host_posted,
        .power_off = host_power_off,
    };
    if (!create(&s->host, s->args ?: "", &s->model)) {
        error_setg(errp, "%s: the model refused to start", s->lib);
        return;
    }

    memory_region_init_io(&s->window, OBJECT(s), &bridge_ops, s,
                          TYPE_MODEL_BRIDGE, s->size);
    memory_region_add_subregion(get_system_memory(), s->base, &s->window);
}

static Property bridge_properties[] = {
    DEFINE_PROP_STRING("lib", ModelBridge, lib),
    DEFINE_PROP_STRING("args", ModelBridge, args),
    DEFINE_PROP_UINT64("base", ModelBridge, base, 8 * GiB),
    DEFINE_PROP_UINT64("size", ModelBridge, size, 136 * GiB),
    DEFINE_PROP_UINT32("spi", ModelBridge, spi, 200),
    DEFINE_PROP_END_OF_LIST(),
};

static void bridge_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "MMIO, IRQ and DMA served by a shared library";
    dc->realize = bridge_realize;
    dc->hotpluggable = false;
    device_class_set_props(dc, bridge_properties);
}

static const TypeInfo bridge_types[] = {
    {
        .name = TYPE_MODEL_BRIDGE,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(ModelBridge),
        .class_init = bridge_class_init,
    },
};

DEFINE_TYPES(bridge_types)
