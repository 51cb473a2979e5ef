/* Rust's standard library imports ProcessPrng from bcryptprimitives.dll, which older Wines lack. */
#include <windows.h>
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE buffer, SIZE_T length) {
    return length <= MAXDWORD && RtlGenRandom(buffer, (ULONG)length);
}
