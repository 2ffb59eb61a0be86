/* A Windows program that tells the Wine rig what reached it.
 *
 *   args WORD...   prints each word in brackets
 *   env NAME...    prints each variable's value in brackets
 *   exit STATUS    exits with it
 *   leave PORT     starts a detached `hold`, and exits once that has connected
 *   stay PORT      the same, but waits for it
 *   hold PORT      stays connected to the rig, which so learns when it dies
 */
#include <winsock2.h>

#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

static void show(const wchar_t *text) {
    char bytes[4096] = "";
    WideCharToMultiByte(CP_UTF8, 0, text ? text : L"unset", -1, bytes, sizeof bytes, NULL, NULL);
    printf("[%s]", bytes);
}

static HANDLE connected(void) { return CreateEventW(NULL, FALSE, FALSE, L"witness-connected"); }

static int hold(const wchar_t *port) {
    WSADATA started;
    WSAStartup(MAKEWORD(2, 2), &started);
    struct sockaddr_in rig = {.sin_family = AF_INET, .sin_port = htons(_wtoi(port))};
    rig.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    SOCKET line = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(line, (struct sockaddr *)&rig, sizeof rig) != 0) return 1;
    SetEvent(connected());
    char byte;
    return recv(line, &byte, 1, 0);
}

static int start_child(const wchar_t *port, BOOL wait) {
    wchar_t self[MAX_PATH], line[64] = L"witness hold ";
    GetModuleFileNameW(NULL, self, MAX_PATH);
    STARTUPINFOW options = {.cb = sizeof options};
    PROCESS_INFORMATION child;
    HANDLE event = connected();
    DWORD apart = DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP;
    if (!CreateProcessW(self, wcsncat(line, port, 5), NULL, NULL, TRUE, apart, NULL, NULL, &options, &child)) return 1;
    return WaitForSingleObject(wait ? child.hProcess : event, INFINITE);
}

int wmain(int count, wchar_t **words) {
    if (count < 3) return 2;
    const wchar_t *action = words[1];
    if (!wcscmp(action, L"exit")) return _wtoi(words[2]);
    if (!wcscmp(action, L"hold")) return hold(words[2]);
    if (!wcscmp(action, L"leave")) return start_child(words[2], FALSE);
    if (!wcscmp(action, L"stay")) return start_child(words[2], TRUE);
    for (int next = 2; next < count; next++) show(wcscmp(action, L"env") ? words[next] : _wgetenv(words[next]));
    puts("");
    return 0;
}
