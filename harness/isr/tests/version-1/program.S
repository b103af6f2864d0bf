/* The sample that version 1 of the key store encoded. It exits with status 42.
   gcc -nostdlib -static -s -Wl,-z,noseparate-code,--build-id=none,-z,noexecstack program.S -o program */
        .globl _start
_start: mov $40, %edi
        add $2, %edi
        mov $60, %eax
        syscall
