from harness.protocol import code_of

LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
SMALL_PAGES = "protocol.page_size = 2\n"


def pages_of(client, method):
    pages = [client.request(method)["result"]]
    while "nextCursor" in pages[-1]:
        pages.append(client.request(method, cursor=pages[-1]["nextCursor"])["result"])
    return pages


def first_cursor(client):
    return client.request("tools/list")["result"]["nextCursor"]


def test_pages_add_up_to_the_whole_list_in_the_same_order_in_any_process(connect):
    paged, whole = connect(SMALL_PAGES + "cache.ttl = 3"), connect()
    for method, key in LISTS.items():
        pages = pages_of(paged, method)
        assert [item for page in pages for item in page[key]] == whole.request(method)["result"][key]
        assert all(len(page[key]) == 2 for page in pages[:-1])
        assert len(pages[-1][key]) in (1, 2)
        hints = {(page.get("ttlMs"), page.get("cacheScope")) for page in pages}
        assert hints == {(3000, "private") if paged.modern else (None, None)}


def test_a_cursor_can_be_used_again(connect):
    client = connect(SMALL_PAGES)
    cursor = first_cursor(client)
    first, second = (client.request("tools/list", cursor=cursor)["result"]["tools"] for _ in range(2))
    assert first == second


def test_a_foreign_cursor_is_refused(connect):
    client = connect(SMALL_PAGES)
    cursor = first_cursor(client)
    middle = len(cursor) // 2
    altered = cursor[:middle] + ("A" if cursor[middle] != "A" else "B") + cursor[middle + 1 :]
    for foreign in ["", "2", "é", altered, cursor[:-4], first_cursor(connect(SMALL_PAGES))]:
        assert code_of(client.request("tools/list", cursor=foreign)) == -32602, foreign
    assert code_of(client.request("prompts/list", cursor=cursor)) == -32602
    assert client.request("tools/list", cursor=cursor)["result"]["tools"]
